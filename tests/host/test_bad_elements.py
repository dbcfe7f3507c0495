"""On the CPU, the same ops raise. The program is held there, and is asked what a GPU's would be."""

import asyncio
import types

from dap_cuda.inspection.python_stacks import HostThread, Process
from dap_cuda.inspection.python_values.frames import PythonFrames
from dap_cuda.inspection.python_values.launch_line import LaunchLine
from dap_cuda.inspection.python_values.named_arrays import NamedArrays
from dap_cuda.inspection.spy import read_stacks
from dap_cuda.jit.snapshots import Snapshots
from dap_cuda.linux import system
from tests.data.bad_elements import CAUSES, PROGRAM

# A trace function is called with the frames as they are at the failed op.
HOLD = """
import runpy, sys, torch
def hold(frame, event, argument):
    if event == "exception" or (event == "return" and frame.f_code.co_name == "fine"):
        print(id(sys.modules), sys.version_info[1], flush=True)
        sys.stdin.readline()
        sys.settrace(None)
    return hold
cases = runpy.run_path(sys.argv[1])
torch.nn.functional.cross_entropy(torch.ones(1, 1), torch.tensor([0]))
for name in sys.argv[2:]:
    x = torch.full((4, 8), 0.5)
    sys.settrace(lambda frame, *_: hold if frame.f_code.co_name in WATCHED + [name] else None)
    try:
        cases[name](x)
    except (IndexError, RuntimeError):
        pass
""".replace("WATCHED", repr(["embedding", "cross_entropy", "binary_cross_entropy"]))


async def cause_in(process, line):
    modules, minor = map(int, line.split())
    (python,) = [each for each in await read_stacks(process.pid, None) if each.frames]
    frames = [each for each in python.frames if each.filename != "<string>"]

    async def answer(value):
        return value

    def read(address, count):
        return system.read_memory(process.pid, address, count)

    threads = {1: HostThread(None, python)}
    stacks = types.SimpleNamespace(
        threads=lambda: answer(threads),
        launch_stack=lambda: answer(frames),
        frames_of=lambda thread: frames,
        process=lambda: Process(read, minor, modules),
    )
    memory = types.SimpleNamespace(read_exactly=lambda at, count: answer(read(at.address, count)))
    values = PythonFrames(None, memory, None, NamedArrays(stacks), None, None)
    return await LaunchLine(values, Snapshots()).bad_argument()


async def test_the_bad_element_is_named(running, torch_python):
    expected = CAUSES | {"fine": ""}
    options = {"stdin": asyncio.subprocess.PIPE, "env": {"CUDA_VISIBLE_DEVICES": ""}}
    process = running(torch_python, "-c", HOLD, PROGRAM.path, *expected, **options)
    line, found = process.first_line, {}
    for name, cause in expected.items():
        said = await cause_in(process, line)
        found[name] = said[: len(cause) or None]
        print(file=process.stdin, flush=True)
        line = process.stdout.readline()
    assert found == expected
