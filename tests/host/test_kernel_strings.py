"""Mapping what real NVRTC compiles in a real process. With no GPU, nothing is launched."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from dap_cuda.sources.naming import program_name
from tests.support import (
    FORM_LINES,
    FORMS,
    PROGRAMS,
    Marked,
    eventually,
    form_breakpoints,
    nvrtc_caller,
    python_config,
)

LOGGED = {"logMessage": "passed"}
KERNEL = """
extern "C" __global__ void installed(int* y) {
  y[0] = 1;  // target
}
"""


async def inserted(dap):
    """The text of each compiled line that cuda-gdb was asked to break at."""
    sources = (await dap.request("loadedSources"))["sources"]
    texts = {each["name"]: await dap.text(each) for each in sources}
    found = re.findall(
        r'-break-insert -f --source "(dapcuda\S+)" --line (\d+)', dap.log.read_text()
    )
    return [texts[name][int(line) - 1].strip() for name, line in found]


async def run(dap, config, breakpoints=None, status=0):
    """Logpoints stand in for breakpoints, so that the program also ends on a GPU."""
    wishes = {
        path: [{"line": line, **LOGGED} for line in lines]
        for path, lines in (breakpoints or {}).items()
    }
    made = await dap.start(config, wishes)
    assert await dap.exit_code() == status, dap.output("stderr")
    return made


def project(tmp_path, main, **others):
    shutil.copy(PROGRAMS / "forms" / "launcher.py", tmp_path)
    for name, text in {"main": f"from launcher import run\n{main}", **others}.items():
        (tmp_path / f"{name}.py").write_text(text)
    return {"program": str(tmp_path / "main.py"), "python": sys.executable}


async def test_each_form_gets_its_breakpoint(dap):
    await run(dap, python_config(FORMS, "all"), form_breakpoints())
    lines = await inserted(dap)
    marked = [line.partition("// @")[2] for line in lines]
    in_python_comments = {"adjacent", "added", "appended"}
    expected = ["" if name in in_python_comments else name for name, _, _ in FORM_LINES]
    assert sorted(marked) == sorted(expected)
    assert lines.count("y[threadIdx.x] = v;") == len(in_python_comments)


ENCODINGS = {
    "crlf and bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "coding line": lambda text: re.sub(".*", "# coding: latin-1 é", text, count=1).encode(
        "latin-1"
    ),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
async def test_files_as_people_save_them(dap, tmp_path, encode):
    script = shutil.copytree(PROGRAMS / "forms", tmp_path / "dossier é") / "größe 核.py"
    script.write_bytes(encode(Path(FORMS.path).read_text().replace("@f_string", "@f_string é")))
    await run(
        dap, python_config(FORMS, "variants", program=str(script)), {str(script): [FORMS.f_string]}
    )
    assert await inserted(dap) == ["y[threadIdx.x] = v;  // @f_string é"] * 2


async def test_compile_error_names_its_python_line(dap):
    await run(dap, python_config(FORMS, "broken"), status=1)
    assert "RuntimeError" in dap.output("stderr")
    (error,) = (each for each in dap.named("output") if "source" in each)
    assert (error["source"]["path"], error["line"]) == (FORMS.path, FORMS.f_string - 1)
    assert error["output"].startswith(f'{FORMS.path}:{error["line"]}: error: identifier "unknown')


async def test_copy_that_is_not_imported_takes_no_breakpoint(dap, tmp_path):
    source = f"KERNEL = '''{KERNEL}'''"
    config = project(tmp_path, "import used; run(used.KERNEL)", used=source, backup=source)
    wishes = {str(tmp_path / "used.py"): [3], str(tmp_path / "backup.py"): [3]}
    _, backup = await run(dap, config, wishes)
    assert await inserted(dap) == ["y[0] = 1;  // target"]
    assert dap.latest(backup)["message"] == "The program did not load that file."


@pytest.mark.parametrize("has_breakpoint", [False, True])
async def test_installed_package_is_read_only_for_a_breakpoint(dap, tmp_path, has_breakpoint):
    package = tmp_path / "venv" / "site-packages" / "library.py"
    package.parent.mkdir(parents=True)
    package.write_text(f"KERNEL = '''{KERNEL}'''")
    config = project(tmp_path, "import library; run(library.KERNEL)")
    config["env"] = {"PYTHONPATH": str(package.parent)}
    await run(dap, config, {str(package): [3] * has_breakpoint})
    assert await inserted(dap) == ["y[0] = 1;  // target"] * has_breakpoint
    assert (b"-G\0".hex() + "\n" in dap.log.read_text()) == has_breakpoint


@pytest.mark.parametrize("as_nvim", [False, True])
async def test_breakpoint_in_a_compiled_text_outlasts_a_restart(dap, tmp_path, as_nvim):
    config = project(tmp_path, f"run({KERNEL[::-1]!r}[::-1])")
    await run(dap, config)
    (loaded,) = dap.named("loadedSource")
    source = loaded["source"]
    assert "\n".join(await dap.text(source)) == KERNEL
    if as_nvim:
        source = {"path": f"dap-src://1/{source['sourceReference']}/{source['path']}"}
    await dap.request("setBreakpoints", {"source": source, "breakpoints": [{"line": 3, **LOGGED}]})
    await dap.request("restart")
    assert await dap.exit_code() == 0
    assert await inserted(dap) == ["y[0] = 1;  // target"]
    assert b"-G\0".hex() + "\n" in dap.log.read_text()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [("x = (", "bracket on line 7 is not closed"), ("def f:\n  pass", "syntax error on line 7")],
)
async def test_syntax_error_gets_a_message(dap, tmp_path, mistake, message):
    config = project(tmp_path, f"run('''{KERNEL}''')\n{mistake}")
    (made,) = await run(dap, config, {config["program"]: [4]}, status=1)
    assert not dap.latest(made)["verified"]
    assert message in dap.latest(made)["message"]


async def test_breakpoint_in_an_edited_file_gets_a_message(dap, tmp_path):
    config = project(tmp_path, f"run('''{KERNEL}''')\nprint('waiting'); input()")
    await dap.start(config)
    await dap.printed("waiting")
    script = Path(config["program"])
    script.write_text("\n" + script.read_text())
    (made,) = await dap.set_breakpoints(str(script), 4)
    await eventually(lambda: dap.latest(made)["reason"] == "failed")
    assert "has changed since the program loaded it" in dap.latest(made)["message"]
    assert await inserted(dap) == []


async def test_each_text_is_recorded_under_its_name(dap, tmp_path):
    await run(dap, project(tmp_path, f"run('''{KERNEL}''')"))
    assert (tmp_path / "cache/dap-cuda/v1/sources" / program_name(KERNEL)).read_text() == KERNEL


async def test_string_in_a_cpp_program(dap, build):
    file = Marked("calls_nvrtc.cpp")
    config = nvrtc_caller(build)
    await run(dap, config, {file.path: [file.adjacent, file.raw]})
    assert await inserted(dap) == ["return v + 100;", "y[threadIdx.x] = v;  // @raw"]
    assert dap.output("stdout").strip() == "debug"


async def test_template_filled_in_by_a_module_that_knows_nothing_of_kernels(dap, tmp_path):
    fill = "def fill(text, key, value):\n    return text.replace(key, value)"
    main = f"from util import fill; run(fill({KERNEL.replace('1', 'VALUE')!r}, 'VALUE', '1'))"
    config = project(tmp_path, main, util=fill)
    await run(dap, config, {config["program"]: [2]})
    assert await inserted(dap) == ['extern "C" __global__ void installed(int* y) {']


async def test_text_that_the_program_saves_maps_to_the_string_that_it_came_from(dap, tmp_path):
    (tmp_path / "saved.cu").write_text("// Of an earlier run.")
    saving = f"open('saved.cu', 'w').write('''{KERNEL}'''.replace('1', '12'))"
    config = project(tmp_path, f"{saving}\nrun(open('saved.cu').read())")
    await run(dap, config, {config["program"]: [4]})
    assert await inserted(dap) == ["y[0] = 12;  // target"]
