"""The same library types as on the GPU, as the host's compiler describes them."""

import importlib.metadata
import os

import pytest

from tests.data.programs import FOLDER, PORTABLE, TYPES, evaluated, read_array, shown

PYTHON_GDB = "DAP_CUDA_PYTHON_GDB"


@pytest.fixture(scope="session")
def program(build):
    files = importlib.metadata.files("nvidia-cuda-runtime")
    runtime = next(each for each in files if each.name.startswith("libcudart.so")).locate()
    headers = runtime.parent.parent / "include"
    flags = [
        "-std=c++17",
        "-g",
        f"-I{headers}",
        f"-I{headers}/cccl",
        f"-Wl,-rpath,{runtime.parent}",
    ]
    flags += ["-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP", "-Wl,--no-as-needed", runtime]
    return build("c++", TYPES.path, *flags, "-x", "c++")


async def test_library_types(dap, program):
    log = {"line": TYPES.host, "logMessage": "{words[0]} {vector[1:3]}"}
    await dap.start({"program": program}, {TYPES.path: [log, TYPES.portable]})
    await dap.halt()
    assert (await dap.values(dap.top)).items() >= PORTABLE.items()
    assert '"short" size=2 {1, 2}' in dap.output("console")
    assert await dap.values(dap.stack[1]) | {"argv": ""} == {
        "argc": "1",
        "argv": "",
        **dict.fromkeys(["vector", "alias", "on_device"], "size=24 {0, 1, 2, 3, 4, 5, 6, 7, ...}"),
        "no_vector": "size=0 {}",
        "long_vector": "size=100000 {7, 7, 7, 7, 7, 7, 7, 7, ...}",
        "flags": "size=3 {101}",
        "words": 'size=2 {"short", "a text that is too long to be kept inline"}',
        "text": r'"hé \"q\"\000end"',
        "moved_from": "no stream (moved-from, or never created)",
        "owner": "stream 0x5678",
        "invalid": "invalid stream",
    }
    assert (await read_array(dap, "strided")).tolist() == [[0, 2, 4], [12, 14, 16]]
    vector = await evaluated(dap, "vector", dap.stack[1])
    assert await dap.set_variable(vector, "[3]", "-1") == "-1"
    assert await dap.value("span[1]") == "-1"
    assert await dap.set_variable(await evaluated(dap, "tuple"), "[2]", "0.25") == "0.25"
    assert (await dap.request("setExpression", {"expression": "matrix[1, 1]", "value": "9"}))[
        "value"
    ] == "9"
    assert await dap.set_variable(await dap.scope(dap.top), "atomic", "2.0") == "2"
    assert list(await dap.children(vector, filter="named")) == ["[raw]"]
    assert await shown(dap, vector, filter="indexed", start=7, count=1) == {"[7]": "9"}


async def test_objects_that_are_not_constructed_yet_do_no_harm(dap, program):
    await dap.start({"program": program, "stopOnEntry": True})
    await dap.halt()
    variables = await dap.children(await dap.scope(dap.top))
    for each in variables.values():
        assert not each["variablesReference"] or len(await dap.children(each)) <= 101
    assert variables.keys() >= {"words", "text", "on_device"}


@pytest.mark.skipif(
    PYTHON_GDB not in os.environ, reason=f"needs a cuda-gdb with Python in {PYTHON_GDB}"
)
async def test_the_users_printers(dap, program):
    config = {
        "debuggerPath": os.environ[PYTHON_GDB],
        "initCommands": [f"source {FOLDER}/printers.py"],
    }
    await dap.start({"program": program, **config}, {TYPES.path: [TYPES.portable]})
    await dap.halt()
    variables = await dap.children(await dap.scope(dap.top))
    assert variables["particle"]["value"].startswith("a particle at x=1")
    members = await dap.children(variables["particle"])
    assert members["where"]["value"] == "(1, 2, 3)"
    assert (await shown(dap, members["[raw]"]))["mass"] == "1.5"
    assert not variables["cell"]["value"].isdecimal()
    assert variables["span"]["value"] == PORTABLE["span"]
    pairs = await dap.children(await evaluated(dap, "vector", dap.stack[1]))
    assert pairs["[49]"]["value"] == "98"
    assert (await shown(dap, pairs["[100..]"]))["[69]"] == "138"
    assert (await read_array(dap, "vector[2:4]", dap.stack[1])).tolist() == [2, 3]
