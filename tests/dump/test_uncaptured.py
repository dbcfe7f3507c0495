"""Core dumps of kernels that were compiled without the adapter, or on another machine."""

import shutil
from pathlib import Path

import pytest

from dap_cuda import demo
from dap_cuda.demo.gather import KERNEL
from dap_cuda.sources.naming import program_name
from tests.support import DUMPS, FORMS, GRID, PROGRAMS, Marked, eventually

CORE = Marked("libraries/with_core.py")
MISSING = "deemphasize"
TEMPORARY_NAME = {"coreFile": str(DUMPS / "temporary_name.nvcudmp.xz")}


async def top(dap, config, cwd):
    await dap.start(config | {"cwd": str(cwd)})
    line = await dap.halt()
    return dap.top["source"].get("path"), line, dap.top["source"].get("origin")


async def test_cuda_cores_name_picks_the_file_and_the_result_is_marked(dap, tmp_path):
    for name in ("another.py", "with_core.py"):
        shutil.copy(CORE.path, tmp_path / name)
    expected = str(tmp_path / "with_core.py"), CORE.store, "inferred"
    assert await top(dap, TEMPORARY_NAME, tmp_path) == expected
    assert dap.top["name"].endswith(" [inferred]")
    await eventually(lambda: "are inferred from the string" in dap.output("console"))


async def test_frame_leads_into_a_virtual_environment(dap, tmp_path):
    packages = tmp_path / ".venv/lib/python3.12/site-packages/library"
    packages.mkdir(parents=True)
    installed = shutil.copy(CORE.path, packages)
    assert await top(dap, TEMPORARY_NAME, tmp_path) == (installed, CORE.store, "inferred")


async def test_two_equally_likely_literals_are_not_guessed_between(dap, tmp_path):
    for name in ("one.py", "two.py"):
        shutil.copy(CORE.path, tmp_path / name)
    await top(dap, TEMPORARY_NAME, tmp_path)
    assert dap.top["source"]["presentationHint"] == "deemphasize"
    await eventually(lambda: "no telling which was compiled" in dap.output("console"))


async def test_file_that_still_exists_is_mapped_for_sure(dap, tmp_path):
    text = Path(CORE.path).read_text()
    (script := tmp_path / "moved.py").write_text("\n\n" + text)
    missing, _, _ = await top(dap, TEMPORARY_NAME, DUMPS)
    (tmp_path / Path(missing).name).write_text(text.split('"""')[3])
    await dap.request("restart", {"arguments": TEMPORARY_NAME | {"cwd": str(tmp_path)}})
    assert await dap.halt() == CORE.store + 2
    assert (dap.top["source"]["path"], "origin" in dap.top["source"]) == (str(script), False)


async def test_function_of_the_same_name_is_not_the_source(dap, tmp_path):
    shutil.copy(GRID.path, tmp_path)
    path, _, _ = await top(dap, {"coreFile": str(DUMPS / "cupy.nvcudmp.xz")}, tmp_path)
    assert (path.endswith(".cubin.cu"), dap.top["source"]["presentationHint"]) == (True, MISSING)
    await eventually(lambda: "was not found" in dap.output("console"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("__global__", "__device__"),
        ("(int* ", "(int* other_"),
        ("\n}", "\n  ;\n}"),
        ("{\n", "{\n\n"),
    ],
    ids=["qualifier", "parameter", "extent", "lines"],
)
async def test_string_that_does_not_fit_is_not_inferred(dap, tmp_path, old, new):
    text = Path(CORE.path).read_text()
    assert old in text.split('"""')[3]
    (tmp_path / "with_core.py").write_text(text.replace(old, new))
    await top(dap, TEMPORARY_NAME, tmp_path)
    assert dap.stack[-1]["source"]["presentationHint"] == MISSING


async def test_file_of_the_same_name_must_be_the_one_that_was_built(dap, tmp_path):
    wreck = {"coreFile": str(DUMPS / "wreck.nvcudmp.xz")}
    (other := tmp_path / "grid.cu").write_text("\n" + Path(GRID.path).read_text())
    await top(dap, wreck, tmp_path)
    assert dap.top["source"]["presentationHint"] == MISSING
    await eventually(lambda: f"{other} is not the text that was compiled" in dap.output("console"))
    (tmp_path / "old").mkdir()
    right = shutil.copy(GRID.path, tmp_path / "old")
    await dap.request("restart", {"arguments": wreck | {"cwd": str(tmp_path)}})
    assert (await dap.halt(), dap.top["source"]["path"]) == (GRID.poke, right)


async def test_default_program_with_a_preamble_and_line_tables_only(dap):
    config = {"coreFile": str(DUMPS / "default_name.nvcudmp.xz")}
    assert await top(dap, config, PROGRAMS / "forms") == (FORMS.path, FORMS.fault, "inferred")
    assert "line tables only" in (await dap.values(dap.top))["(none)"]
    registers = await dap.values(dap.top, "Registers")
    assert registers["pc"] == (await dap.value("$pc")).split()[0]
    assert registers["General"].endswith(" in use")
    assert "R254" not in registers


@pytest.mark.parametrize("place", ["cache/dap-cuda/v1/sources", "beside"])
async def test_recorded_text_maps_a_template(dap, tmp_path, place):
    (beside := tmp_path / "beside").mkdir()
    (tmp_path / place).mkdir(parents=True, exist_ok=True)
    (tmp_path / place / program_name(KERNEL)).write_text(KERNEL)
    (project := tmp_path / "project").mkdir()
    (script := project / "gather.py").write_text(demo.SCRIPT.read_text().replace("0.5f", "$half"))
    config = {"coreFile": shutil.copy(demo.ATTACH["coreFile"], beside)}
    path, line, origin = await top(dap, config, project)
    assert (path, origin, dap.top["name"]) == (str(script), None, "weigh [half=0.5f]")
    assert script.read_text().splitlines()[line - 1].strip() == "float value = *source;"


async def test_compiled_text_is_one_command_away(dap):
    await dap.start(demo.ATTACH)
    written_at = await dap.halt()
    (compiled,) = dap.top["source"]["sources"]
    await dap.console("-compiled")
    assert (await dap.halt(), dap.top["source"]) == (3, compiled)
    assert "\n".join(await dap.text()) == KERNEL
    await dap.console("-compiled")
    assert await dap.halt() == written_at
