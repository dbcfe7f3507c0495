"""PyTorch's own types: tensors in an extension's host code, and accessors in a kernel."""

import importlib.util
from pathlib import Path

import numpy
import pytest

from tests.data.programs import ACCESSORS, TORCH_FLAGS, answer, dump_of, read_array
from tests.support import Marked, python_config

TENSORS = Marked("inspect/tensors.py")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
async def test_tensors_on_the_host(dap, torch_python, device):
    dap.timeout = 180
    config = python_config(TENSORS, device, python=torch_python)
    await dap.start(config, {TENSORS.path: [TENSORS.look]})
    await dap.halt()
    turned = f"shape=(2, 4) strides=(1, 6) dtype=float32 device={device}"
    expected = {
        "x": f"shape=(4, 6) strides=(6, 1) dtype=bfloat16 device={device}",
        "turned": turned,
        "maybe": turned,
        "nothing": "undefined",
        "sizes": "size=2 {4, 6}",
        "steps": "size=2 {6, 1}",
        "view": "shape=(2, 4) strides=(1, 6)",
        "scale": "1.5",
    }
    variables = await dap.values(dap.top)
    assert {name: variables[name] for name in expected} == expected
    expected = {
        "turned": f"{turned} {{{{1, 7, 13, 19}}, {{2, 8, 14, 20}}}}",
        "x[1]": "size=6 {1.5, 1.75, 2, 2.25, 2.5, 2.75}",
        "x[1, 2:4]": "size=2 {2, 2.25}",
        "x[3][5]": "5.75",
        "x[3][5] * 2 + x[0, 1]": "11.75",
        "x[1][0] * scale": "2.25",
        "sqrtf(turned[1][1] + 1) + view[0][1]": "10",
        "view.size(1) * view.stride(1) + view[1, 2]": "38",
        "x.size(0) * x.size(-1) == x.numel()": "true",
        "turned.stride(1) + turned.dim() + x.sizes()[1]": "14",
        "turned.is_contiguous() || nothing.defined()": "false",
        "x.is_cuda()": str(device != "cpu").lower(),
        "turned.data_ptr<float>()[2]": "3",
        "maybe->size(1)": "4",
        "x.size(2)": "There is no axis 2: it has 2.",
        "x[4][0] + 1": "There is no element 4: the length is 4.",
        "others.size()": "7",
        "others[0]": f"shape=() strides=() dtype=int64 device={device} {{5}}",
        "others[0].item()": "5",
        "others[1]": f"shape=(4,) strides=(1,) dtype=float16 device={device} {{20, 21, 22, 23}}",
        "others[2]": f"shape=(2,) strides=(1,) dtype=bool device={device} {{false, true}}",
        "others[3]": f"shape=(0,) strides=(1,) dtype=int64 device={device} {{}}",
        "others[4][1, 0, 0, 0, 0, 1]": "3",
        "others[5]": "shape=(3,) strides=(1,) dtype=float32 device=meta",
        "others[6]": "shape=(2, 2) strides=(0, 0) dtype=float32 device=cpu",
    }
    assert {each: await answer(dap, each) for each in expected} == expected
    found = await read_array(dap, "x")
    assert (str(found.dtype), found.tolist()[1][:2]) == ("bfloat16", [1.5, 1.75])
    assert await dap.finish() == 0


@pytest.fixture
def accessors(build):
    def built():
        pytest.importorskip("torch")
        headers = Path(importlib.util.find_spec("torch").origin).parent / "include"
        flags = ["-arch=native", "-w", "-g", "-G", *TORCH_FLAGS, f"-I{headers}"]
        return {"program": build("nvcc", ACCESSORS.path, *flags)}

    return built


async def test_accessors_in_a_kernel(dap, is_live, accessors):
    if is_live:
        await dap.start(accessors(), {ACCESSORS.path: [ACCESSORS.scale]})
    else:
        await dap.start(dump_of("accessors"))
    await dap.halt()
    await dap.focus(block=[0], thread=[10])
    expected = {
        "x": "shape=(4, 64) strides=(64, 1)",
        "turned": "shape=(64, 4) strides=(1, 64)",
        "plane": "shape=(3, 4) strides=(4, 1)",
        "ids": "shape=(3,) strides=(4,) {0, 40, 80}",
        "xv": "2.5",
        "small": "1.5",
        "turn": "1.5 - 2i",
    }
    variables = await dap.values(dap.top)
    assert {name: variables[name] for name in expected} == expected
    expected = {
        "xv * 2": "5",
        "(float)gy[5]": "2.5",
        "isnan(xf)": "false",
        "BLOCK / WARPS": "32",
        "sizeof(scalar_t)": "2",
        "static_cast<scalar_t>(xf / 3)": "0.83203125",
        "x[0][5]": "1.25",
        "x[row][d] == xv && turned[d][row] == line[d]": "true",
        "cube[1][2][3] + plane[0][1] + ids[2]": "116",
        "x[1, 2:4]": "size=2 {16.5, 16.75}",
        "x.size(0) * x.stride(0) + line.size(0)": "320",
        "x.size(2)": "There is no axis 2: it has 2.",
        "x[4][0]": "There is no element 4: the length is 4.",
        "warp.thread_rank() + block.size()": "74",
        "half * 3 == thrice && half * half == squared && half * xf == mixed": "true",
        "xv * 1.01f * xv == brain": "true",
    }
    assert {each: await answer(dap, each) for each in expected} == expected
    assert await dap.console("across x[row][d] * 4") == "0…31"
    assert (
        await dap.console("across half * 3 == thrice && half * half == squared") == "true in all 32"
    )
    cube = numpy.arange(24, dtype="float32").reshape(2, 3, 4)
    numpy.testing.assert_array_equal(await read_array(dap, "plane"), cube[1], strict=True)


@pytest.mark.gpu
async def test_a_condition_on_an_accessor(dap, accessors):
    condition = "x[row][d] * 2 == 35 && warp.thread_rank() < BLOCK / 8 && !isnan(xv)"
    wanted = [ACCESSORS.host, {"line": ACCESSORS.scale, "condition": condition}]
    await dap.start(accessors(), {ACCESSORS.path: wanted})
    assert await dap.halt() == ACCESSORS.host
    assert await dap.value("x[1][2] * 2") == "33"
    await dap.request(
        "setBreakpoints", {"source": {"path": ACCESSORS.path}, "breakpoints": wanted[1:]}
    )
    await dap.go()
    assert await dap.where() == (1, 6)
    assert await dap.finish() == 0
