"""Catching real NVRTC compiles in a real Python process. No GPU is needed until the launch."""

import re
import subprocess
import sys

import pytest

from dap_cuda.gdb.problems import has_gpu
from dap_cuda.sources.compiled_lines import MARKER
from tests.support import Marked

SCRIPT = Marked("compiles.py")


async def run(dap, *args, breakpoints=(), path=SCRIPT.path, **config):
    config = {"program": path, "python": sys.executable, "args": list(args), **config}
    made = await dap.start(config, {path: breakpoints})
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert not dap.named("stopped")
    builds = [line.split() for line in dap.output("stdout").splitlines()]
    return [(label, level, name != "untagged") for label, level, name in builds], made


async def test_only_the_users_kernel_gets_a_debug_build(dap):
    builds, _ = await run(dap, "interleaved")
    assert builds == [
        ("mine", "full", True),
        ("library's", "lines", True),
        ("reused", "lines", True),
    ]


async def test_any_kernel_with_a_breakpoint_gets_a_debug_build(dap):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "foreign"}]})
    assert (await run(dap, "interleaved"))[0][1] == ("library's", "full", True)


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


async def test_jitify_finds_its_headers_from_errors_and_still_gets_a_debug_build(dap):
    await dap.start({"program": SCRIPT.path, "python": sys.executable, "args": ["jitify"]})
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert "mine full dapcuda1_" in dap.output("stdout")
    assert "error" not in dap.output("console")


async def test_breakpoint_is_set_in_the_program_that_was_compiled(dap):
    await run(dap, "interleaved", breakpoints=[SCRIPT.mine])
    name = dap.output("stdout").split()[2]
    assert f'-break-insert -f --source "{name}" --line 3' in dap.log.read_text()


@pytest.mark.parametrize("scenario", ["interleaved", "threads", "core"])
@pytest.mark.parametrize(
    ("condition", "level"),
    [
        ("marker_variable > 1", "full+guard"),
        ("marker_variable > 1 && isnan(misspelt)", "full+guard"),
        ("misspelt > 1 && isnan(misspelt)", "full"),
    ],
)
async def test_a_condition_is_compiled_in_if_it_compiles(dap, scenario, condition, level):
    wish = {"line": SCRIPT.doubled, "condition": condition}
    builds, _ = await run(dap, scenario, breakpoints=[wish])
    assert {each for label, each, _ in builds if label == "mine"} == {level}
    assert "error" not in dap.output("console")
    last = re.findall(r"-break-insert -f --source .* --line (\d+)", dap.log.read_text())[-1]
    assert int(last) == 4 + MARKER * (level != "full")


async def test_breakpoints_that_never_bind_say_why(dap):
    lines = [SCRIPT.mine, SCRIPT.unused, SCRIPT.python_line]
    _, made = await run(dap, "interleaved", breakpoints=lines, debugPython=False)
    assert [each["reason"] for each in made] == ["pending", "pending", "failed"]
    mine, unused, python = (dap.latest(each)["message"] for each in made)
    assert "No NVIDIA GPU" in mine or "never launched" in mine
    assert ("No text that holds this line was compiled" if has_gpu() else "No NVIDIA GPU") in unused
    assert "neither in a string of CUDA code" in python
    assert dap.output("console").count("never bound") == 3


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_cuda_cores_warm_file_cache_is_neither_used_nor_changed(dap, tmp_path):
    cache = tmp_path / "own"
    subprocess.run([sys.executable, SCRIPT.path, "core", cache], check=True)
    before = contents(cache)
    assert (await run(dap, "core", str(cache)))[0] == [("mine", "full", True)]
    assert contents(cache) == before != {}


async def test_cache_that_cannot_be_moved_gets_no_debug_build(dap, tmp_path):
    builds, _ = await run(dap, "core", str(tmp_path / "own"), python=[sys.executable, "-I"])
    assert builds[0][1] == "none"
    assert "without -E, -I and -S" in dap.output("console")
