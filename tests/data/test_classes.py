"""Bases, casts, narrow floats and unset locals: on the host, in a core dump, and live."""

import importlib.metadata

import pytest

from tests.data.programs import CLASSES, FOLDER, answer, shown
from tests.support import DUMPS

VALUES = {
    "p.n": "3",
    "p.weight + box.n": "5.25",
    "((Base*)&p)->n": "3",
    "((Tag*)&p)->weight": "0.25",
    "((Tag*)&box)->weight": "1.5",
    "((const Tag*)stored)->weight": "20",
    "static_cast<Tag*>(&p)->weight": "0.25",
    "((Tag)p).weight": "0.25",
    "((Tag&)box).weight": "1.5",
    "((Derived*)tag)->m": "4",
    "((Derived&)*tag).m": "4",
    "static_cast<const Derived&>(*tag).n": "3",
    "reinterpret_cast<int&>(p)": "3",
    "reinterpret_cast<short&>(xv)": "16416",
    "reinterpret_cast<Base&>(p.m).n": "4",
    "(long)reinterpret_cast<Tag*>(&p) - (long)&p": "0",
    "sizeof(Derived) * 2": "24",
    "sizeof(scalar_t) - 1": "1",
    "((Tag*)(Derived*)0) == 0": "true",
    "reinterpret_cast<Base*>(&p.m)->n": "4",
    "((Base*)&alias)->n": "3",
    "(&alias)->m": "4",
    "*(int*)&p": "3",
    "stored->n": "10",
    "stored[0].weight": "20",
    "alias.n": "3",
    "twice.Derived::n": "2",
    "((Left*)&twice)->n": "1",
    "(float)xv": "2.5",
    "(float)gy[3]": "1.5",
    "float(xv)": "2.5",
    "static_cast<float>(gy[1])": "0.5",
    "(int)xv": "2",
    "(double)*gy": "0",
    "xv * 2": "5",
    "-xv + gy[p.n]": "-1",
    "xv > 2.4 && xv < 2.6": "true",
    "gy[0] ? 1 : 2": "2",
    "half * 2": "-5",
    "(float)tiny": "5.96046448e-08",
    "(float)endless": "inf",
    "torch_e4m3 + 1": "448",
    "torch_e4m3 + 1.f": "449",
    "(scalar_t)1.3f": "1.296875",
    "torch_e5m2 * torch_e5m2": "32",
    "(float)big": "448",
    "big * 2": "896",
    "pair[0] + pair[1]": "-255.25",
    "big == 448": "true",
    "e5m2 * e5m2": "36",
    "(float)native + (float)brain": "4.75",
    "xv": "2.5",
    "torch_e4m3": "448",
    "sizeof(xv) + sizeof later": "6",
    "(assigned) - 1": "10",
}
REFUSALS = {
    "(float)length": "cannot convert Metres to float",
    "static_cast<int>(p)": "cannot convert Derived to int",
    "(Tag)length": "cannot convert Metres to Tag",
    "(Derived)*tag": "cannot convert Tag to Derived",
    "torch_e4m3 * 2": "overflows e4m3",
    "length ? 1 : 0": "cannot convert Metres to bool",
    "xv = 1.5": "cannot convert double to",
    "assigned = length": "cannot convert Metres to int",
    "later + 1": "later is not set yet",
    "sums[0]": "<not set yet>",
    "sums[lane]": "sums is not set yet",
    "-summary sums": "not set yet",
}


@pytest.fixture(scope="module")
def on_host(build):
    files = importlib.metadata.files("nvidia-cuda-runtime")
    headers = next(each for each in files if each.name == "cuda_fp8.h").locate().parent
    return build("c++", CLASSES.path, "-g", "-w", f"-I{headers}", "-xc++")


@pytest.fixture(params=["host", "dump", pytest.param("live", marks=pytest.mark.gpu)])
async def stopped(request, dap, nvcc):
    dap.is_on_gpu = request.param != "host"
    if request.param == "dump":
        await dap.start({"coreFile": str(DUMPS / "classes.nvcudmp.xz"), "cwd": FOLDER})
    else:
        program = nvcc(CLASSES) if dap.is_on_gpu else request.getfixturevalue("on_host")
        await dap.start({"program": program}, {CLASSES.path: [CLASSES.portable]})
    assert await dap.halt() == CLASSES.portable
    return dap


async def test_a_value_is_true_or_is_refused(stopped):
    dap = stopped
    assert {each: await answer(dap, each) for each in VALUES} == VALUES
    for expression, reason in REFUSALS.items():
        assert reason in await answer(dap, expression)
    variables = await shown(dap, await dap.scope(dap.top))
    unset = {name for name, value in variables.items() if value == "<not set yet>"}
    assert (unset, variables["assigned"]) == ({"later", "pending", "sums"}, "11")
    assert await dap.value("later") == "<not set yet>"
    if dap.is_on_gpu:
        assert await dap.value("tile.x[7]") == "2.5"
        assert "More than one base" in await answer(dap, "twice.n")
        assert await dap.console("across p.n") == "3…34"
        assert await dap.console("across (float)xv") == "2.5…18 step 0.5"
        assert "not set yet" in await dap.console("across sums[1]")


async def test_an_unset_local_can_be_set(dap, on_host):
    await dap.start({"program": on_host}, {CLASSES.path: [CLASSES.portable]})
    await dap.halt()
    scope = await dap.scope(dap.top)
    assert await dap.set_variable(scope, "pending", "(int)xv") == "2"
    await dap.value("later = xv", context="repl")
    assert await dap.value("later + pending") == "4.5"
    await dap.go("next")
    await dap.go("next")
    assert (await dap.value("sums"), await dap.value("later")) == ("<not set yet>", "16422.75")


@pytest.mark.parametrize("place", ["host", pytest.param("gpu", marks=pytest.mark.gpu)])
async def test_conditions_see_true_values(request, dap, nvcc, place):
    program, lane = (
        (nvcc(CLASSES), 7) if place == "gpu" else (request.getfixturevalue("on_host"), 0)
    )
    condition = f"(float)xv == {2.5 + lane / 2} && p.n == {3 + lane} && (float)big == 448"
    wanted = [{"line": CLASSES.portable, "condition": condition}]
    await dap.start({"program": program}, {CLASSES.path: wanted})
    await dap.halt()
    assert await dap.value("lane") == str(lane)
    assert "cannot be evaluated" not in dap.output("console")
    assert await dap.finish() == 0
