"""Each form of string, compiled texts, and line tables, on a live GPU."""

import shutil
import subprocess

import pytest

from tests.support import (
    FORM_LINES,
    FORMS,
    PROGRAMS,
    Marked,
    form_breakpoints,
    nvrtc_caller,
    python_config,
)

pytestmark = pytest.mark.gpu


async def test_each_form_stops_on_its_line_with_its_value(dap):
    await dap.start(python_config(FORMS, "all"), form_breakpoints())
    for index, (name, file, offset) in enumerate(FORM_LINES):
        line = await (dap.go() if index else dap.halt())
        assert (name, dap.top["source"]["path"], line) == (name, file.path, getattr(file, name))
        await dap.focus(lane=5)
        assert (name, await dap.value("v")) == (name, str(offset + 5))
    assert await dap.finish() == 0


async def test_one_breakpoint_hits_in_every_variant_and_names_it(dap):
    from_file = Marked("forms/from_file.cu")
    wishes = {FORMS.path: [FORMS.f_string], from_file.path: [from_file.from_file]}
    await dap.start(python_config(FORMS, "variants"), wishes)
    seen = []
    for index in range(4):
        await (dap.go() if index else dap.halt())
        seen.append((dap.top["name"], await dap.value("v - threadIdx.x")))
    assert seen == [
        ("fields [kind=int, offset=7]", "7"),
        ("fields [kind=long, offset=8]", "8"),
        ("from_file [OFFSET=9]", "9"),
        ("from_file [OFFSET=10]", "10"),
    ]
    assert await dap.finish() == 0


async def test_compiled_text_takes_breakpoints_and_is_one_step_away(dap):
    hole = FORMS.template - 1
    await dap.start(python_config(FORMS, "generated"), {FORMS.path: [hole, FORMS.template]})
    line = await dap.halt()
    source = dap.top["source"]
    assert (await dap.text())[line - 1].strip() == "y[40]=v;"
    arguments = {"source": source, "breakpoints": [{"line": line + 1}]}
    (made,) = (await dap.request("setBreakpoints", arguments))["breakpoints"]
    assert made["verified"]
    assert (await dap.go(), dap.top["source"]) == (line + 1, source)
    assert (await dap.go(), dap.top["source"]["sources"]) == (FORMS.template, [source])
    await dap.console("-compiled")
    assert (await dap.halt(), dap.top["source"]) == (line + 2, source)
    await dap.console("-compiled")
    assert await dap.halt() == FORMS.template


async def test_text_with_no_literal_has_lines_and_gets_variables_with_a_breakpoint(dap):
    await dap.start(python_config(FORMS, "generated", breakOnLaunch=True))
    await dap.halt()
    await dap.go()
    source = dap.top["source"]
    assert (dap.top["name"], source["origin"]) == ("made", "compiled text")
    assert "Set a breakpoint in it and restart" in (await dap.values(dap.top))["(none)"]
    await dap.request("setBreakpoints", {"source": source, "breakpoints": [{"line": 4}]})
    await dap.request("restart", {"arguments": python_config(FORMS, "generated")})
    assert (await dap.halt(), dap.top["source"]) == (4, source)
    await dap.focus(lane=5)
    assert await dap.value("v") == "5"


async def test_lines_level_stays_optimised_and_offers_registers(dap):
    await dap.start(
        python_config(FORMS, "variants", debugInfo="lines"), {FORMS.path: [FORMS.f_string]}
    )
    assert await dap.halt() in (FORMS.f_string, FORMS.f_string + 1)
    assert '"debugInfo" is "lines"' in (await dap.values(dap.top))["(none)"]
    assert {"pc", "General"} < (await dap.values(dap.top, "Registers")).keys()
    assert "crashes" in await dap.refused("evaluate", {"expression": "-exec info source"})


async def test_our_build_leaves_a_launch_its_registers(dap):
    await dap.start(python_config(FORMS, "registers"))
    assert await dap.exit_code() == 0
    assert "OUT_OF_RESOURCES" not in dap.output("stdout")


async def test_edited_file_shows_the_compiled_text(dap, tmp_path):
    folder = shutil.copytree(PROGRAMS / "forms", tmp_path / "förms")
    script = folder / "main.py"
    script.write_bytes(b"\xef\xbb\xbf" + script.read_bytes().replace(b"\n", b"\r\n"))
    await dap.start(python_config(FORMS, "all", program=str(script)), {str(script): [FORMS.raw]})
    assert (await dap.halt(), dap.top["source"]["path"]) == (FORMS.raw, str(script))
    script.write_bytes(script.read_bytes().replace(b"import sys", b"import sys\r\n\r\n"))
    line = await dap.go("next")
    assert "y[threadIdx.x] += v" in (await dap.text())[line - 1]
    assert "has changed since the program loaded it" in dap.output("console")


async def test_string_in_a_cpp_program(dap, build):
    file = Marked("calls_nvrtc.cpp")
    config = nvrtc_caller(build)
    await dap.start(config, {file.path: [file.host, file.adjacent, file.raw]})
    assert (await dap.halt(), await dap.go(), await dap.go()) == (
        file.host,
        file.adjacent,
        file.raw,
    )
    await dap.focus(lane=5)
    assert (dap.top["source"]["path"], await dap.value("v")) == (file.path, "105")
    assert await dap.go("next") == file.raw + 1
    assert await dap.finish() == 0


async def test_rust_kernel_with_line_tables_only(dap, tmp_path):
    file, folder, binary = Marked("rust/kernel.rs"), PROGRAMS / "rust", tmp_path / "kernel.cubin"
    assemble = [
        "nvcc",
        "-cubin",
        "-arch=native",
        "-lineinfo",
        "-Xptxas=-O0",
        folder / "kernel.ptx",
        "-o",
        binary,
    ]
    subprocess.run(assemble, check=True)
    config = python_config(Marked("rust/load.py"), str(binary), sourceMap={"/build": str(folder)})
    await dap.start(config, {file.path: [{"line": file.first, "condition": "threadIdx.x == 3"}]})
    assert (await dap.halt(), dap.top["source"]["path"]) == (file.first, file.path)
    assert (await dap.go("next"), await dap.go("next")) == (file.second, file.third)
    assert "line tables only" in (await dap.values(dap.top))["(none)"]
    general = (await dap.children(await dap.scope(dap.top, "Registers")))["General"]
    assert "0x2345" in [each["value"] for each in (await dap.children(general)).values()]


async def test_argument_of_a_one_line_function_is_true_or_withheld(dap):
    wishes = [FORMS.square, {"line": FORMS.one_line, "condition": "a == 205"}]
    await dap.start(python_config(FORMS, "macro"), {FORMS.path: wishes})
    await dap.halt()
    await dap.focus(lane=5)
    await dap.go("stepIn")
    assert dap.top["name"] == "square"
    assert (await dap.values(dap.top))["a"].startswith(("105", "<not in its register yet"))
    assert (await dap.go(), await dap.where()) == (FORMS.one_line, (0, 5))
    assert (await dap.values(dap.top))["a"] == "205"
    assert (await dap.go("stepOut"), dap.top["name"]) == (FORMS.square + 1, "powers")
    assert await dap.finish() == 0
