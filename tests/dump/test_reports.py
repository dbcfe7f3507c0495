"""`dap-cuda core`, on real GPU core dumps."""

import io
import lzma
import shutil
import struct
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from dap_cuda import demo
from dap_cuda.demo.gather import KERNEL
from dap_cuda.jit import bundle
from tests.support import DUMPS, GRID, PROGRAMS, command_line, reported

LANES_EXCEPTION_AT = 32
WRECK = DUMPS / "wreck.nvcudmp.xz"
FAULT_LINE = demo.SCRIPT.read_text().splitlines().index("  float value = *source;") + 1


def test_json_report(adapter_env):
    prints = ["--print", "id * 2", "--print", "nothing"]
    status, report = reported(adapter_env, "core", WRECK, "--cwd", PROGRAMS, *prints)
    assert (status, report["version"], report["outcome"], report["exitCode"]) == (
        1,
        1,
        "dump",
        None,
    )
    (stop,) = report["stops"]
    assert (stop["reason"], stop["title"]) == ("exception", "GPU fault: Warp Illegal Address")
    assert (stop["focus"]["block"], stop["focus"]["thread"]) == ([1, 1, 0], [5, 0, 0])
    assert stop["frames"] == [
        {"name": "poke", "path": GRID.path, "line": GRID.poke},
        {"name": "wreck", "path": GRID.path, "line": GRID.call_poke},
    ]
    assert (stop["locals"]["id"], stop["locals"]["target"]) == ("305", "0x10")
    assert [each["value"] for each in stop["prints"]] == ["610", None]
    block, grid = stop["otherThreads"]["block"], stop["otherThreads"]["grid"]
    assert sum(each["count"] for each in block) == 7 * 5 * 2
    assert {(each["path"], each["line"]): each["count"] for each in block}[
        GRID.path, GRID.poke
    ] == 16
    assert sum(each["count"] for each in grid) == 4 * 3


def with_ended_warps(dump, copy):
    """As if the faulting warps had ended, while others ran on."""
    data = bytearray(lzma.decompress(Path(dump).read_bytes()))
    for section in ELFFile(io.BytesIO(data)).iter_sections():
        if section.name.startswith(".cudbg.lntbl"):
            for at in range(0, section["sh_size"], section["sh_entsize"]):
                struct.pack_into("<I", data, section["sh_offset"] + at + LANES_EXCEPTION_AT, 0)
    copy.write_bytes(lzma.compress(data, preset=0))
    return copy


def test_a_fault_whose_warps_have_ended_is_on_its_line(adapter_env, tmp_path):
    dump = with_ended_warps(WRECK, tmp_path / "ended.xz")
    status, report = reported(adapter_env, "core", dump, "--cwd", PROGRAMS)
    (stop,) = report["stops"]
    assert (status, stop["title"], stop["focus"]) == (1, "GPU fault: Warp Illegal Address", None)
    assert "The thread ended before the GPU stopped" in stop["detail"]
    assert stop["frames"] == [{"name": "poke", "path": GRID.path, "line": GRID.poke}]


def test_a_fault_opens_whose_kernel_has_ended_and_been_unloaded(adapter_env):
    done = command_line(adapter_env, "core", DUMPS / "unloaded.nvcudmp.xz")
    assert (done.returncode, done.stderr) == (1, "")
    assert "GPU fault: Warp Illegal Address" in done.stdout


def test_text_report_shows_the_python_file(adapter_env):
    done = command_line(adapter_env, "core", demo.ATTACH["coreFile"], cwd=demo.FOLDER)
    assert (done.returncode, done.stderr) == (1, "")
    for part in (
        "GPU fault: Warp Illegal Address",
        "Thread: gather: block 1 thread 32 (faulted)",
        f"> {FAULT_LINE:2}    float value = *source;",
        f"weigh at gather.py:{FAULT_LINE}",
        "source = 0x0",
        "Threads of this block",
    ):
        assert part in done.stdout


def test_bundle_opens_mapped_wherever_it_is_moved(adapter_env, tmp_path):
    """The dump's own writing needs a GPU, and is in `tests/gpu`."""
    script = tmp_path / ".hidden" / "gather.py"
    script.parent.mkdir()
    shutil.copy(demo.SCRIPT, script)
    first = bundle.new_bundle(tmp_path / "dumps")
    assert (first, bundle.new_bundle(first)) == (tmp_path / "dumps", first / "dump-1")
    bundle.add_sources(first, [KERNEL], [str(script)])
    shutil.copy(demo.ATTACH["coreFile"], first / f"{bundle.DUMP}.xz")
    moved = first.rename(tmp_path / "else where")
    script.unlink()
    for path in (moved, moved / f"{bundle.DUMP}.xz"):
        _, report = reported(adapter_env, "core", path)
        top = report["stops"][0]["frames"][0]
        assert (top["path"], top["line"]) == (f"{moved}/sources{script}", FAULT_LINE)


PLAIN = lzma.decompress(WRECK.read_bytes())
HOST_CORE = PLAIN[:18] + struct.pack("<H", 62) + PLAIN[20:4096]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(PLAIN[: len(PLAIN) // 2], "is cut short", id="half"),
        pytest.param(PLAIN[:10], "is cut short", id="ten bytes"),
        pytest.param(b"", "is cut short", id="empty"),
        pytest.param(WRECK.read_bytes()[:-200], "is cut short", id="half of an xz"),
        pytest.param(b"hello\n", "is not a GPU core dump.", id="text"),
        pytest.param(lzma.compress(b"hello\n" * 99), "is not a GPU core dump.", id="packed text"),
        pytest.param(HOST_CORE, "but the host's", id="host core"),
    ],
)
def test_what_is_no_dump_is_named(adapter_env, tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    done = command_line(adapter_env, "core", tmp_path / "file")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_other_paths_that_are_no_dump(adapter_env, tmp_path):
    for path, cause in [
        (tmp_path, "is a folder"),
        (tmp_path / "none", "No such file"),
        (sys.executable, "is not a GPU core dump."),
    ]:
        assert cause in reported(adapter_env, "core", path)[1]["error"]


@pytest.mark.parametrize("name", ["faults/store", "faults/misaligned", "assert", "cupy"])
def test_the_stopped_warp_is_counted_where_its_stack_is(adapter_env, name):
    _, report = reported(adapter_env, "core", DUMPS / f"{name}.nvcudmp.xz", "--cwd", PROGRAMS)
    (stop,) = report["stops"]
    line, others = stop["frames"][0]["line"], stop["otherThreads"]
    assert [each["count"] for each in others["grid"] if each["line"] == line] == [1]
    assert line in [each["line"] for each in others["block"]]
