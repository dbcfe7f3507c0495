"""Catching real NVRTC compiles in a real Python process. No GPU is needed until the launch."""

import sys
from pathlib import Path

import pytest

from tests.support import Marked

SCRIPT = Marked("compiles.py")


async def run(dap, *args, breakpoints=(), path=SCRIPT.path, **config):
    config |= {"program": path, "python": sys.executable, "args": list(args)}
    made = await dap.start(config, {path: breakpoints})
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert not dap.named("stopped")
    builds = [line.split() for line in dap.output("stdout").splitlines()]
    return [(label, level, name != "untagged") for label, level, name in builds], made


async def test_only_the_users_kernel_is_changed(dap):
    builds, _ = await run(dap, "interleaved")
    assert builds == [("mine", "full", True), ("foreign", "none", False), ("reused", "none", False)]


async def test_options_that_conflict_with_debugging_are_removed(dap):
    options = ["--dopt=on", "-Xptxas=-O3,-v", "-lineinfo", "--use_fast_math"]
    assert (await run(dap, "interleaved", *options))[0][0] == ("mine", "full", True)


@pytest.mark.parametrize(
    ("level", "expected"), [("lines", ("mine", "lines", True)), ("off", ("mine", "none", False))]
)
async def test_debug_info_levels(dap, level, expected):
    assert (await run(dap, "interleaved", debugInfo=level))[0][0] == expected


async def test_compiles_in_several_threads(dap):
    assert (await run(dap, "threads"))[0] == [("mine", "full", True)] * 4


async def test_cuda_core(dap):
    assert (await run(dap, "core"))[0] == [("mine", "full", True)]


async def test_breakpoint_is_set_in_the_program_that_was_compiled(dap):
    await run(dap, "interleaved", breakpoints=[SCRIPT.mine])
    name = dap.output("stdout").split()[2]
    assert f'-break-insert -f --source "{name}" --line 3' in dap.log.read_text()


async def test_breakpoints_that_never_bind_say_why(dap):
    lines = [SCRIPT.mine, SCRIPT.unused, SCRIPT.python_line]
    _, made = await run(dap, "interleaved", breakpoints=lines)
    assert [each["reason"] for each in made] == ["pending", "pending", "failed"]
    mine, unused, python = (dap.latest(each)["message"] for each in made)
    assert "No NVIDIA GPU" in mine or "never loaded" in mine
    assert "never compiled" in unused
    assert "not in a plain string literal" in python
    assert dap.output("console").count("never bound") == 3


async def test_cache_that_cannot_be_moved_gets_no_debug_build(dap, tmp_path):
    script = tmp_path / "cached.py"
    script.write_text(Path(SCRIPT.path).read_text() + "\nCACHE = 'FileStreamProgramCache'\n")
    assert (await run(dap, "core", path=str(script)))[0][0][1] == "none"
    assert "debug=True" in dap.output("console")


async def test_kernel_caches_are_private(dap, tmp_path):
    script = tmp_path / "show.py"
    script.write_text("import os; print(os.environ['CUPY_CACHE_DIR'], end='')")
    config = {"program": str(script), "env": {"CUPY_CACHE_DIR": str(tmp_path)}}
    await dap.start(config | {"python": sys.executable})
    assert await dap.exit_code() == 0
    assert dap.output("stdout") != str(tmp_path)
    assert not Path(dap.output("stdout")).exists()
