"""A capture's folder, what is refused, and what an edit makes of it."""

import hashlib
import json
import os
import shutil
import struct
from pathlib import Path

import pytest
from cuda.bindings import nvrtc

from dap_cuda.captures import format, options
from dap_cuda.captures.code import obstacle_in
from dap_cuda.captures.editing import choose_sources
from dap_cuda.captures.format import Argument, Array, Capture, Compile
from dap_cuda.captures.reading import open_capture
from dap_cuda.captures.writing import write_capture
from dap_cuda.errors import UserError
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.launches.captured_arrays import Inputs, NotWhole
from dap_cuda.launches.shim import Kept
from tests.captures import STORED, edit

KERNEL = """
extern "C" __global__ void fill(int* out) {
    int i = threadIdx.x;
    out[i] = i + %s;
}
"""
PROGRAM = f'N = 7\nSOURCE = f"""{KERNEL.replace("{", "{{").replace("}", "}}") % "{N}"}"""\n'


def write(place, source, arrays=(b"abcd",), is_compiled=True):
    compile = Compile([KERNEL % 7], ["fill.cu"], [], [], "/") if is_compiled else None
    capture = Capture(
        *("fill", "fill", 1, 90, (1, 1, 1), (1, 1, 1), 0, False, None),
        arguments=[Argument("out", 0, "00" * 8)],
        arrays=[Array("out", 1 << 40, 4)],
        sources=[str(source)],
        texts=[],
        compile=compile,
    )
    text = source.read_bytes()
    files = {format.CODE: [b"code"], format.array_file(0): arrays, format.original_file(0): [text]}
    return write_capture(place, capture, files, {str(source): text})


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "fill.py").write_text(PROGRAM)
    return path


@pytest.fixture
def saved(tmp_path, source):
    return write(tmp_path / "saved", source)


def refusal(folder):
    with pytest.raises(UserError) as raised:
        open_capture(str(folder))
    return str(raised.value)


def test_a_capture_of_version_1_opens():
    opened = open_capture(str(STORED))
    assert (opened.capture.name, opened.capture.launch) == ("scale", 2)
    assert [each.name for each in opened.capture.arrays] == ["factor", "rows", "out", "rows.0"]
    assert not choose_sources(opened).edited


def test_nothing_is_overwritten(saved, source):
    assert [write(saved, source).name for _ in "ab"] == ["capture-1", "capture-2"]
    (saved / format.MANIFEST).unlink()
    assert "holds 2 captures" in refusal(saved)


def test_a_failure_leaves_nothing(tmp_path, source):
    def pieces():
        yield b"ab"
        raise OSError(28, os.strerror(28))

    with pytest.raises(UserError, match="No space left"):
        write(tmp_path / "new" / "saved", source, pieces())
    assert list(tmp_path.iterdir()) == [source]


def test_a_newer_capture_is_refused(saved):
    (saved / format.MANIFEST).write_text('{"version": 2, "parts": []}')
    assert "has format version 2, and this dap-cuda reads up to 1. Upgrade" in refusal(saved)


@pytest.mark.parametrize(
    "name", [format.MANIFEST, format.DESCRIPTION, format.CODE, "arrays/0.bin", "originals/0.txt"]
)
def test_damage_to_any_file_is_noticed(saved, name):
    whole = (path := saved / name).read_bytes()
    path.write_bytes(whole[:-2])
    assert f"{name} is truncated" in refusal(saved)
    path.write_bytes(b"?" + whole[1:])
    assert f"is damaged: {name}" in refusal(saved)
    path.unlink()
    assert name in refusal(saved)
    (outside := saved.parent / "outside").write_bytes(whole)
    path.symlink_to(outside)
    assert "symbolic link" in refusal(saved)


@pytest.mark.parametrize(
    "changes",
    [
        {"sources": ["/../../fill.py"]},
        {"sources": ["fill.py"]},
        {"arrays": [{"name": "../out", "address": 0, "bytes": 4}]},
        {"arrays": [{"name": "out", "address": 0, "bytes": 4, "dtype": "O"}]},
        {"arrays": [{"name": "out", "address": 0, "bytes": 4, "dtype": "f8"}]},
        {"arrays": [{"name": "out", "address": 0, "bytes": 5}]},
        {"arguments": [{"name": "out", "offset": 0, "value": "xyz"}]},
        {"grid": [1, -1, 1]},
        {"name": "\x1b[2J"},
    ],
)
def test_a_description_that_makes_no_sense_is_refused(saved, changes):
    data = json.dumps(json.loads((saved / format.DESCRIPTION).read_text()) | changes).encode()
    (saved / format.DESCRIPTION).write_bytes(data)
    manifest = json.loads((saved / format.MANIFEST).read_text())
    checksum = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    manifest["files"][format.DESCRIPTION] = checksum
    (saved / format.MANIFEST).write_text(json.dumps(manifest))
    assert "is damaged" in refusal(saved)


def test_which_sources_a_replay_takes(saved, source):
    opened, copies = open_capture(str(saved)), str(saved / "sources")

    def chosen():
        choice = choose_sources(opened)
        return choice.root, choice.edited

    assert chosen() == ("", [])
    edit(source, "N = 7", "N = 8")
    assert "The kernel's text is the same" in choose_sources(opened).remark
    edit(source, "i + {N}", "i * {N}")
    assert chosen() == ("", [(KERNEL % 7).replace("+", "*")])
    edit(source, "{N}", "{N + M}")
    assert "that edit cannot be used. It runs as it was captured" in choose_sources(opened).remark
    source.write_text("print('another project')\n")
    assert chosen() == (copies, [])
    edit(opened.copy_of(str(source)), "i + {N}", "i - {N}")
    assert chosen() == (copies, [(KERNEL % 7).replace("+", "-")])


def test_code_that_cannot_be_compiled_is_shown_as_it_was(tmp_path, source):
    opened = open_capture(str(write(tmp_path / "saved", source, is_compiled=False)))
    edit(source, "i +", "i *")
    chosen = choose_sources(opened)
    assert chosen.root == str(tmp_path / "saved/sources")
    assert "so the captured code runs" in chosen.remark


def test_options_and_headers(tmp_path):
    given = "-arch", "sm_90a", "-G", "-DDAPCUDA_KEY=1", "-I", "inc", "--std=c++17 -DN=a+b", "--pch"
    kept, suffix = options.to_keep([*given, "--fdevice-time-trace=x", "-Xptxas", "-o=x"])
    assert (kept[:3], suffix) == (["-Iinc", "--std=c++17", "-DN=a+b"], "a")
    (folder := tmp_path / "inc").mkdir()
    for name, text in {"a.h": '#include "b.h"', "b.h": "#include <a.h>", "c.h": ""}.items():
        (folder / name).write_text(text)
    found = options.users_headers(["#include <a.h>"], kept, str(tmp_path), bool)
    assert [Path(each).name for each in found] == ["a.h", "b.h"]
    shutil.copytree(folder, copy := f"{tmp_path}/sources{folder}")
    used, left_out = options.to_replay(kept, str(tmp_path), f"{tmp_path}/sources")
    assert used[1:] == [f"-I{copy}", f"-I{folder}", "--std=c++17", "-DN=a+b"]
    assert left_out == ["--fdevice-time-trace=x", "-Xptxas=-o=x"]


OBSTACLES = b"""
__device__ __noinline__ int next(int x) { return x + 1; }
__device__ int (*pointer)(int) = next;
__device__ int* fresh() { return new int; }
extern "C" {
__global__ void by_pointer(int* x) { *x = pointer(*x); }
__global__ void allocating(int** x) { *x = fresh(); }
__global__ void reading(float* x, cudaTextureObject_t t) { *x = tex1Dfetch<float>(t, 0); }
__global__ void writing(float* x, cudaSurfaceObject_t s) { surf1Dwrite(*x, s, 0); }
__global__ void plain(float* x, int n) { printf("%d", next(n)); assert(n); *x = sinf(*x) / n; }
}
"""


@pytest.mark.parametrize("option", [b"-G", b"-lineinfo"])
def test_only_the_kernel_that_needs_more_than_memory_is_refused(option):
    _, program = nvrtc.nvrtcCreateProgram(OBSTACLES, b"obstacles.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_90", option])
    nvrtc.nvrtcGetCUBIN(program, cubin := b" " * nvrtc.nvrtcGetCUBINSize(program)[1])
    tools = tool_path(find_debugger())
    words = {"by_pointer": "pointer", "allocating": "heap", "reading": "texture"}
    for kernel, word in (words | {"writing": "surface"}).items():
        assert word in obstacle_in(cubin, kernel, tools)
    assert obstacle_in(cubin, "plain", tools) == ""


def arrays_from(pointer, word):
    """A pool's segment holds two arrays, and the padding of the first points to the second."""
    memory = struct.pack("<4Q", word, 0x2000, 0, 0)
    kept = [Kept(0x1000, 0x1008, 0x1010, 0, ""), Kept(0x2000, 0x2008, 0x2008, 16, "")]
    kept += Kept(0x1000, 0x9000, 0x9000, 32, ""), Kept(0xA000, 0xA008, 0xA008, 24, "count")
    parameters = [(0, struct.pack("<Q", pointer))]
    inputs = Inputs(lambda at, size: memory[at : at + size], kept, parameters, None, {})
    return [(each.name, each.bytes) for each in inputs.arrays().values() if not each.is_variable]


def test_an_arrays_neighbours_stay_out():
    assert arrays_from(0x1004, 0x5000) == [("arg0", 8)]
    assert arrays_from(0x1000, 0x2000) == [("arg0", 8), ("arg0.0", 8)]
    with pytest.raises(NotWhole, match="may have been freed"):
        arrays_from(0x5000, 0)
    with pytest.raises(NotWhole, match="address of the variable count"):
        arrays_from(0x1000, 0xA000)
