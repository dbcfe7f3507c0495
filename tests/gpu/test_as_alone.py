"""Under the default settings, a program does what it does alone."""

import subprocess
import sys

import pytest

from tests.support import Marked, eventually, is_free, needs, python_config

PROGRAM, SCRIPT = Marked("as_alone.cu"), Marked("libraries/true_values.py")


@pytest.fixture(scope="module")
def program(build):
    return build("nvcc", PROGRAM.path, "-arch=native", "-g", "-G")


@pytest.fixture(scope="module")
def optimised(build):
    return build("nvcc", PROGRAM.path, "-arch=native", "-lineinfo")


def alone(*argv):
    return subprocess.run(argv, capture_output=True, text=True, timeout=60).stdout


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["host", "kernel", "graph", "copies"])
async def test_the_same_output(dap, program, mode):
    await dap.start({"program": program, "args": [mode]})
    assert await dap.exit_code() == 0
    assert dap.output("stdout") == alone(program, mode)
    assert ("the host goes on" in dap.output("console")) == (mode in ("host", "kernel"))


@pytest.mark.recorded
async def test_a_breakpoint_in_the_kernel_that_another_waits_for(dap, program):
    await dap.start({"program": program, "args": ["kernel"]}, {PROGRAM.path: [PROGRAM.release]})
    for kernels in (1, 2, 2, 2):
        assert await dap.halt() == PROGRAM.release
        assert (await dap.request("cuda/kernels"))["total"] == kernels
        await dap.request("continue", {"threadId": dap.thread})
    assert await dap.exit_code() == 0


@pytest.mark.recorded
@pytest.mark.parametrize("mode", ["assert", "trap"])
@pytest.mark.parametrize("kind", ["program", "optimised"])
async def test_a_failed_kernel_is_no_success(request, dap, kind, mode):
    await dap.start({"program": request.getfixturevalue(kind), "args": [mode]})
    await dap.halt()
    assert dap.stack[-1]["line"] == getattr(PROGRAM, mode)
    assert (dap.stop["reason"], await dap.finish()) == ("exception", 137)
    assert "status" not in dap.output("stdout")
    assert ("Assertion" in dap.output("stdout", "stderr")) == (mode == "assert")


@pytest.mark.recorded
async def test_a_breakpoint_instruction_can_be_continued_from(dap, program):
    await dap.start({"program": program, "args": ["brkpt"]})
    await dap.halt()
    assert (dap.stop["reason"], await dap.finish()) == ("breakpoint", 0)


@pytest.mark.gpu
async def test_an_attached_programs_assert_fails_as_it_does_alone(dap, running, program):
    process = running(program, "assert", "wait", stdin=subprocess.PIPE)
    await dap.start({"processId": process.pid})
    await dap.halt()
    print(file=process.stdin, flush=True)
    await dap.go()
    assert dap.stop["reason"] == "exception"
    await dap.request("continue", {"threadId": dap.thread})
    await dap.event("terminated")
    await eventually(lambda: process.poll() is not None or is_free(process.pid))
    assert process.stdout.read() == "status 0 710\n"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "mode",
    [pytest.param("wide", marks=needs("cupy")), pytest.param("wide_ptx", marks=needs("torch"))],
)
async def test_a_debug_build_still_fits_a_block_of_1024(dap, mode):
    await dap.start(python_config(SCRIPT, mode), {SCRIPT.path: [SCRIPT.wide]})
    assert (await dap.halt(), await dap.value("a0 + a99")) == (SCRIPT.wide, "2")
    await dap.set_breakpoints(SCRIPT.path)
    assert await dap.finish() == 0
    assert "result 100" in dap.output("stdout")


@pytest.mark.gpu
@needs("numba_cuda")
async def test_numbas_assert_and_raise(dap):
    await dap.start(python_config(SCRIPT, "numba"), {SCRIPT.path: [SCRIPT.numba]})
    await dap.halt()
    await dap.focus(lane=5)
    assert await dap.value("i % 32") == "5"
    assert (await dap.values(dap.top)).get("later", "<not set yet>") == "<not set yet>"
    await dap.set_breakpoints(SCRIPT.path)
    assert await dap.finish() == 0
    result = "result [7, 0, 0, 10]\n"
    assert result in dap.output("stdout")
    assert result == alone(sys.executable, SCRIPT.path, "numba")
