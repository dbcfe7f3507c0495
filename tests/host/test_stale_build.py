"""A source that is edited after the build takes no breakpoints, and is not shown as what runs."""

import os
import shutil
import subprocess
import time

import pytest

from dap_cuda.sources.built_from import Text
from tests.support import PROGRAMS, Marked

WORK = """\
int work(int x) {
  int y = x + 1;
  y *= 2;
  return y;
}
"""
LINE = 3
MAIN = "int main(void) { return work(1) - 4; }\n"
LOADER = """\
#include <dlfcn.h>
int main(void) { return ((int (*)(int))dlsym(dlopen("./work.so", RTLD_NOW), "work"))(1) - 4; }
"""
STALE = "is not the text that"


def built(folder, kind="executable", *flags):
    """The configuration, and the file that has `work`."""
    source = folder / {"header": "work.h", "library": "work.c"}.get(kind, "main.c")
    source.write_text(WORK + MAIN * (kind == "executable"))
    if kind != "executable":
        (folder / "main.c").write_text(
            LOADER if kind == "library" else f'#include "work.h"\n{MAIN}'
        )
    if kind == "library":
        subprocess.run(
            ["cc", "-g", "-shared", "-fPIC", "work.c", "-o", "work.so"], cwd=folder, check=True
        )
    subprocess.run(["cc", "-g", *flags, "main.c", "-o", "main", "-ldl"], cwd=folder, check=True)
    return {"program": str(folder / "main"), "cwd": str(folder)}, source


def save(source, old="", new="", seconds=10):
    source.write_text(source.read_text().replace(old, new, 1))
    os.utime(source, (time.time() + seconds,) * 2)


@pytest.mark.parametrize(
    "how", [["executable"], ["executable", "-gdwarf-4"], ["header"], ["library"]], ids=" ".join
)
async def test_edited_file_takes_no_breakpoint(dap, tmp_path, how):
    config, source = built(tmp_path, *how)
    save(source, "  int y", "  x += 0;\n  int y")
    (made,) = await dap.start(config, {str(source): [LINE]})
    assert await dap.exit_code() == 0
    assert STALE in dap.latest(made)["message"]
    assert not any(each["breakpoint"]["verified"] for each in dap.named("breakpoint"))
    assert not made["verified"]


async def test_stop_does_not_show_the_edited_text(dap, tmp_path):
    config, source = built(tmp_path)
    save(source, "int work", "// A comment.\nint work")
    await dap.start(config | {"stopOnEntry": True})
    await dap.halt()
    assert dap.top["source"] == {
        "name": "main.c",
        "presentationHint": "deemphasize",
        "origin": "changed since the build",
    }


async def test_touch_costs_no_breakpoint(dap, tmp_path):
    config, source = built(tmp_path)
    save(source)
    (made,) = await dap.start(config, {str(source): [LINE]})
    assert (await dap.halt(), dap.top["source"]["path"]) == (LINE, str(source))
    assert "main.c is newer than main" in dap.latest(made)["message"]


async def test_text_that_was_seen_fresh_tells_a_touch_from_any_edit(dap, tmp_path):
    config, source = built(tmp_path)
    (made,) = await dap.start(config, {str(source): [LINE]})
    await dap.halt()
    save(source)
    await dap.request("restart")
    assert (await dap.halt(), "message" in dap.latest(made)) == (LINE, False)
    save(source, "*= 2", "*= 3", seconds=20)
    await dap.request("restart", {"arguments": config | {"stopOnEntry": True}})
    await dap.halt()
    assert (dap.top["source"]["origin"], (await dap.text())[LINE - 1]) == ("as built", "  y *= 2;")
    assert STALE in dap.latest(made)["message"]
    assert await dap.finish() == 0


async def test_edit_during_the_run_spares_the_breakpoints_that_are_set(dap, tmp_path):
    config, source = built(tmp_path)
    await dap.start(config, {str(source): [LINE, LINE + 1]})
    await dap.halt()
    save(source, "int work", "\nint work")
    assert (await dap.go(), dap.top["source"]["origin"]) == (LINE + 1, "as built")
    (late,) = await dap.set_breakpoints(str(source), LINE + 2)
    assert STALE in late["message"]


async def test_kernel_is_judged_by_the_size_in_its_line_table(dap, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    source = tmp_path / "relay.cu"
    shutil.copy(PROGRAMS / source.name, source)
    # Without -g the host has no line table, and the file's time does not tell either.
    subprocess.run(["nvcc", "-G", source.name, "-o", "relay"], cwd=tmp_path, check=True)
    save(source, "+= 1;", "+= 10;", seconds=-100)
    config = {"program": str(tmp_path / "relay"), "args": ["0"]}
    (made,) = await dap.start(config, {str(source): [Marked("relay.cu").second]})
    assert (made["verified"], STALE in made["message"]) == (False, True)


async def test_checksum_of_dwarf_5_settles_it(dap, tmp_path):
    config, source = built(tmp_path, "executable")
    # Clang writes this directive. GCC's assembler takes it too.
    digest = Text("", source.read_bytes(), 0).md5.hex()
    listing = subprocess.check_output(["cc", "-g", "-S", "main.c", "-o-"], cwd=tmp_path, text=True)
    summed = "".join(
        f"{line} md5 0x{digest}\n" if line.startswith(("\t.file 0", "\t.file 1")) else f"{line}\n"
        for line in listing.splitlines()
    )
    command = ["cc", "-g", "-x", "assembler", "-", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, input=summed, text=True, check=True)
    save(source)
    (made,) = await dap.start(config, {str(source): [LINE]})
    assert (await dap.halt(), "message" in dap.latest(made)) == (LINE, False)
