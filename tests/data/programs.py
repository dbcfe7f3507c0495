import base64

import ml_dtypes  # noqa: F401 (it gives NumPy the narrow dtypes)
import numpy
import pytest

from dap_cuda.client.client import RequestFailed
from tests.support import DUMPS, PROGRAMS, Marked

FOLDER = str(PROGRAMS / "inspect")
ACCESSORS = Marked("inspect/accessors.cu")
ARRAYS = Marked("inspect/arrays.py")
CLASSES = Marked("inspect/classes.cu")
CONCURRENT = Marked("inspect/concurrent.cu")
FAULTS = Marked("inspect/faults.cu")
FORMULAS = Marked("inspect/formulas.cu")
STATE = Marked("inspect/state.cu")
TYPES = Marked("inspect/types.cu")
TORCH_FLAGS = ("-std=c++20", "--expt-relaxed-constexpr")

# What `portable` in types.cu makes, on the host and on the GPU.
PORTABLE = {
    "colour": "(1, 2.5, -3, 4)",
    "cell": "(7, -8)",
    "pixel": "(255, 0, 65, 1)",
    "extent": "(4, 3, 2)",
    "half": "1.5",
    "halves": "(0.099975586, -2)",
    "brain": "3.25",
    "brains": "(1, 9.972771e+19)",
    "e4m3": "-0.75",
    "e5m2": "6",
    "particle": "{position = (1, 2, 3), mass = 1.5}",
    "span": "size=5 {2, 3, 4, 5, 6}",
    "fixed_span": "size=3 {0, 1, 2}",
    "no_span": "size=0 {}",
    "matrix": "shape=(4, 6) strides=(6, 1)",
    "cube": "shape=(2, 3, 4) strides=(12, 4, 1)",
    "columns": "shape=(4, 6) strides=(1, 4)",
    "strided": "shape=(2, 3) strides=(12, 2)",
    "array": "size=3 {10, 20, 30}",
    "points": "size=2 {(1, 2), (3, 4)}",
    "no_array": "size=0 {}",
    "tuple": "(1, 2.5, 1.5)",
    "nested": "({}, (5, 6))",
    "some": "42",
    "none": "nullopt",
    "complex": "1.5 - 2i",
    "atomic": "9",
    "small_atomic": "-3",
    "reference": "stream 0x1234",
    "null_stream": "default stream",
    "legacy": "legacy stream",
    "per_thread": "per-thread stream",
}


def dump_of(name):
    """The configuration that opens it."""
    if not (path := DUMPS / f"{name}.nvcudmp.xz").exists():
        pytest.skip("has no dump; `python -m tests.dumps.make` makes one, on a GPU")
    return {"coreFile": str(path), "cwd": FOLDER}


async def read_array(dap, expression, frame=None, **more):
    arguments = {"expression": expression, "frameId": (frame or dap.top)["id"], **more}
    body = await dap.request("cuda/readArray", arguments)
    return numpy.frombuffer(base64.b64decode(body["data"]), body["dtype"]).reshape(body["shape"])


async def read_memory(dap, reference, count, offset=0):
    """The bytes, and how many after them are unreadable."""
    arguments = {"memoryReference": reference, "count": count, "offset": offset}
    body = await dap.request("readMemory", arguments)
    return base64.b64decode(body["data"]), body.get("unreadableBytes", 0)


async def write_memory(dap, reference, data, offset=0, **more):
    arguments = {"memoryReference": reference, "data": base64.b64encode(data).decode()}
    return (await dap.request("writeMemory", arguments | {"offset": offset} | more))["bytesWritten"]


async def evaluated(dap, expression, frame=None):
    arguments = {"expression": expression, "frameId": (frame or dap.top)["id"], "context": "watch"}
    return await dap.request("evaluate", arguments)


async def answer(dap, expression):
    """Its value, or why it has none."""
    try:
        return await dap.value(expression, context="repl")
    except RequestFailed as error:
        return str(error)


async def shown(dap, parent, **paging):
    return {name: each["value"] for name, each in (await dap.children(parent, **paging)).items()}
