import subprocess

import pytest

from tests.data.programs import read_array
from tests.support import Marked, needs, python_config

pytestmark = pytest.mark.gpu
SCRIPT, OP = Marked("libraries/true_values.py"), Marked("libraries/custom_op.py")
TAIL = Marked("inspect/tail.cu")


@needs("cupy")
async def test_the_end_of_an_array_and_a_base_class(dap, tmp_path):
    wish = {"line": SCRIPT.fill, "condition": "x[n - 1] == 1003999 && p.n == threadIdx.x"}
    await dap.start(python_config(SCRIPT, "fill"), {SCRIPT.path: [wish]})
    assert (await dap.halt(), await dap.where()) == (SCRIPT.fill, (0, 3))
    assert [await dap.value(each) for each in ("x[n - 1]", "p.n", "((Base*)&p)->n")] == [
        "1003999",
        "3",
        "3",
    ]
    assert (await read_array(dap, "x[1003000:1004000]")).tolist() == list(range(1003000, 1004000))
    assert (await dap.console("-exec print x[n - 1]")).endswith("= 1003999")
    path = (await dap.request("cuda/dump", {"folder": str(tmp_path / "dump")}))["path"]
    assert (tmp_path / path).stat().st_size > 4_016_000


async def test_an_attached_programs_hidden_page_is_refused(dap, running, build):
    program = build("nvcc", TAIL.path, "-arch=native", "-g", "-G")
    process = running(program, stdin=subprocess.PIPE)
    await dap.start({"processId": process.pid}, {TAIL.path: [TAIL.store]})
    await dap.halt()
    print(file=process.stdin, flush=True)
    assert (await dap.go(), await dap.value("x[n - 1000]")) == (TAIL.store, "1003000")
    for expression in ("x[n - 1]", "-exec print x[n - 1]", "-summary x[n - 1000:n]"):
        answer = await dap.refused("evaluate", {"expression": expression, "context": "repl"})
        assert "The debugger cannot read" in answer
    await dap.set_breakpoints(TAIL.path)
    await dap.go()
    assert (dap.stop["reason"], await dap.where()) == ("exception", (0, 5))
    assert (
        "So did"
        not in (await dap.request("exceptionInfo", {"threadId": dap.thread}))["description"]
    )


@needs("torch")
async def test_values_in_a_custom_op(dap):
    dap.timeout = 400
    wish = {"line": OP.sum, "condition": "blockIdx.x == 0 && x[row][d] * 2 == 5 && !isnan(xv)"}
    await dap.start(python_config(OP), {OP.path: [OP.host, wish]})
    for dtype in ("bfloat16", "float16"):
        assert await dap.halt() == OP.host
        assert (
            await dap.value("x") == f"shape=(64, 128) strides=(128, 1) dtype={dtype} device=cuda:0"
        )
        assert await dap.value("x[0][10] * x.size(0)") == "160"
        await dap.go()
        assert await dap.where() == (0, 10)
        wanted = {"(float)xv": "2.5", "(float)gy[5]": "1.5", "xv * 2": "5", "x.size(1)": "128"}
        wanted |= {
            "isnan(xf)": "false",
            "BLOCK": "128",
            "x[0][5]": "1.25",
            "warp.thread_rank()": "10",
        }
        assert {each: await dap.value(each) for each in wanted} == wanted
        assert await dap.value("ss") == "<not set yet>"
        await dap.request("continue", {"threadId": dap.thread})
