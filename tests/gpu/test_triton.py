"""Triton's kernels, by program and statement, with their blocks."""

import functools
import re
import subprocess
import sys

import numpy
import pytest

from tests.data.programs import read_array
from tests.programs.triton import inputs
from tests.support import LAUNCHED, Marked, needs, python_config

pytestmark = [pytest.mark.gpu, needs("triton")]
KERNELS, RUNNING = Marked("triton/kernels.py"), Marked("triton/running.py")
TUNED = Marked("triton/autotuned.py")


@functools.cache
def alone(path, *arguments):
    command = [sys.executable, path, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


async def start(dap, names, *breakpoints, **more):
    config = python_config(RUNNING, *names.split(), **{"debugPython": False, **more})
    await dap.start(config, {KERNELS.path: list(breakpoints)})
    return await dap.halt()


async def finish(dap, names):
    await dap.set_breakpoints(KERNELS.path)
    assert await dap.finish() == 0
    assert dap.output("stdout") == alone(RUNNING.path, *names.split())


async def program_name(dap):
    return next(each["name"] for each in await dap.threads() if each["id"] == dap.thread)


async def assert_blocks(dap, expected, **tolerance):
    """Every block of the top frame is among those expected."""
    rows = await dap.children(
        (await dap.request("scopes", {"frameId": dap.top["id"]}))["scopes"][0]
    )
    blocks = {name for name, row in rows.items() if "[" in row.get("type", "")}
    assert blocks <= expected.keys()
    for name in blocks:
        found = await read_array(dap, name)
        assert found.shape == tuple(expected[name].shape), name
        wanted = expected[name].double().numpy()
        numpy.testing.assert_allclose(found.astype(float), wanted, err_msg=name, **tolerance)
    return blocks


async def test_softmax_has_true_blocks_at_three_lines(dap):
    import torch

    cols = torch.arange(1024)
    x = torch.nn.functional.pad(torch.from_numpy(inputs.LOGITS[3]), (0, 24), value=-torch.inf)
    z = x * 0.5 - (x * 0.5).max()
    expected = {"cols": cols, "mask": cols < 1000, "x": x, "values": x * 0.5, "z": z}
    expected |= {"e": z.exp(), "out": 3000 + cols}
    lines = KERNELS.shifted, KERNELS.exp, KERNELS.store
    await start(dap, "softmax", *({"line": e, "condition": "tl.program_id(0) == 3"} for e in lines))
    assert dap.places()[:2] == [("shifted", KERNELS.shifted), ("softmax", KERNELS.call)]
    assert (dap.stack[2]["name"], dap.places()[-2]) == (LAUNCHED, ("softmax", RUNNING.launch))
    assert await program_name(dap) == "softmax: program 3"
    assert await assert_blocks(dap, expected) == {"values", "mask"}
    assert await dap.value("row", dap.stack[1]) == "3"
    assert await dap.go() == KERNELS.exp
    assert await assert_blocks(dap, expected) == {"cols", "mask", "x", "z"}
    assert await dap.go() == KERNELS.store
    assert len(await assert_blocks(dap, expected, rtol=1e-5)) == 6
    values = await dap.values(dap.top)
    assert (values["BLOCK"], values["scale"]) == ("1024", "0.5")
    assert values["x_ptr"] == "x_ptr + 3000, at logits[3, 0]"
    assert values["y_ptr"].endswith(", into weights: float32 (6, 1000)")
    assert values["out"].startswith("pointer<float32> (1024,) y_ptr + [3000, 3001, ")
    assert await dap.value("tl.sum(tl.load(x_ptr + cols, mask) == x)") == "1000"
    assert await dap.finish() == 0
    assert dap.output("stdout") == alone(RUNNING.path, "softmax")


async def test_matmul_has_true_blocks_at_three_lines(dap):
    import torch

    left, right = torch.from_numpy(inputs.LEFT)[64:], torch.from_numpy(inputs.RIGHT)[:, :64]
    rm, rn, rk = torch.arange(64, 128), torch.arange(64), torch.arange(32)

    def after(k):
        pointers = {"a_ptrs": rm[:, None] * 128 + rk + k, "b_ptrs": (rk[:, None] + k) * 128 + rn}
        tiles = {"a": left[:, k : k + 32], "b": right[k : k + 32], "acc": left[:, :k] @ right[:k]}
        return {"rm": rm, "rn": rn, "rk": rk, **pointers, **tiles}

    mine = "tl.program_id(0) == 1 and tl.program_id(1) == 0"
    await start(dap, "matmul", {"line": KERNELS.dot, "condition": f"{mine} and k == 64"})
    assert await program_name(dap) == "matmul: program 1,0"
    assert len(await assert_blocks(dap, after(64))) == 8
    # This one is not in the kernel, so the adapter tests it.
    await dap.set_breakpoints(KERNELS.path, {"line": KERNELS.relu, "condition": mine})
    assert (await dap.go(), await program_name(dap)) == (KERNELS.relu, "matmul: program 1,0")
    assert len(await assert_blocks(dap, after(128))) == 6
    assert "k" not in await dap.values(dap.top)
    await dap.go("next")
    assert await dap.go("next") == KERNELS.product
    result = (left @ right).relu()
    assert len(await assert_blocks(dap, after(128) | {"acc": result, "c": result.half()})) == 7
    await finish(dap, "matmul")


async def test_attention_has_true_blocks_at_three_lines(dap):
    import torch

    q, k, v = (torch.from_numpy(each[1]) for each in (inputs.QUERIES, inputs.KEYS, inputs.VALUES))
    scores = (q := q[:64]) @ k.T * 0.125
    first, top = scores[:, :64].amax(1), scores.amax(1)
    early, late = (scores[:, :64] - first[:, None]).exp(), (scores[:, 64:] - top[:, None]).exp()
    fade, acc = (first - top).exp(), early.bfloat16().float() @ v[:64]
    mine = "tl.program_id(0) == 0 and tl.program_id(1) == 1"
    turn = [{"line": e, "condition": f"{mine} and start"} for e in (KERNELS.new_top, KERNELS.mix)]
    await start(dap, "attention", *turn, {"line": KERNELS.result, "condition": mine})
    expected = {"q": q, "k": k[64:].T, "scores": scores[:, 64:], "top": first, "acc": acc}
    close = {"rtol": 1e-2, "atol": 1e-2}
    assert len(await assert_blocks(dap, expected | {"total": early.sum(1)}, **close)) == 6
    assert await dap.value("keys.offsets") == "(0, 64)"
    assert await dap.value("keys.base") == "K + 8192, at k[1, 0, 0]"
    assert await dap.go() == KERNELS.mix
    total = early.sum(1) * fade + late.sum(1)
    expected |= {"new_top": top, "p": late, "fade": fade, "total": total, "v": v[64:]}
    assert len(await assert_blocks(dap, expected, **close)) == 10
    assert await dap.go() == KERNELS.result
    result = scores.softmax(1) @ v
    expected |= {"acc": acc * fade[:, None] + late.bfloat16().float() @ v[64:], "result": result}
    assert len(await assert_blocks(dap, expected, **close)) == 4
    await finish(dap, "attention")


async def test_steps_are_statements_of_one_program(dap):
    assert await start(dap, "softmax", KERNELS.comment, debugPython=True) == KERNELS.cols
    names = [each["name"] for each in await dap.threads() if "softmax" in each["name"]]
    assert names == [f"softmax: program {each}" for each in range(6)]
    assert "program 2 (device" in await dap.console("cuda program 2")
    await dap.halt()
    lines = [await dap.go(each) for each in ["next"] * 4 + ["stepIn", "next", "stepOut"]]
    assert lines[2:] == [KERNELS.load, KERNELS.call, KERNELS.top, KERNELS.shifted, KERNELS.exp]
    assert (await dap.value("row"), dap.stop["reason"]) == ("2", "step")
    mine = dap.thread
    assert await dap.focus(block=[4]) == KERNELS.cols
    await dap.focus(block=[2], thread=[33])
    assert await program_name(dap) == "softmax: block 2 thread 33"
    assert (await dap.value("threadIdx.x"), await dap.value("row")) == ("33", "2")
    dap.thread = mine
    await dap.set_breakpoints(KERNELS.path, KERNELS.comment, KERNELS.store)
    assert (await dap.go(), dap.thread) == (KERNELS.store, mine)
    await dap.go("next")
    assert (dap.top["source"]["path"], dap.top["line"]) == (RUNNING.path, RUNNING.launched)
    assert await dap.finish() == 0


async def test_a_breakpoint_that_is_added_later_gets_blocks_at_the_next_launch(dap):
    await start(dap, "softmax matmul matmul", KERNELS.row)
    await dap.set_breakpoints(KERNELS.path, {"line": KERNELS.dot, "hitCondition": "6"})
    assert (await dap.go(), await dap.value("k")) == (KERNELS.dot, "32")
    assert dap.output("stdout").count("\n") == 2
    await finish(dap, "softmax matmul matmul")


async def test_step_in_from_python_stops_at_the_first_statement(dap):
    await dap.start(python_config(RUNNING, "softmax"), {RUNNING.path: [RUNNING.launch]})
    await dap.halt()
    assert (await dap.go("stepIn"), await dap.value("N")) == (KERNELS.row, "1000")
    await finish(dap, "softmax")


async def test_a_step_that_waits_for_another_program_ends(dap):
    await start(dap, "ordered", KERNELS.me)
    await dap.set_breakpoints(KERNELS.path, KERNELS.me, KERNELS.unrolled)
    assert (await dap.go(), await program_name(dap)) == (KERNELS.unrolled, "ordered: program 2")
    assert await dap.value("pair") == (
        "(float8_e5m2 (8,) [-4.0, -3.0, -2.0, -1.0, ...], bool (8,) [True, True, True, True, ...])"
    )
    await finish(dap, "ordered")


async def test_a_condition_that_is_not_python_says_so(dap):
    await start(dap, "softmax", {"line": KERNELS.exp, "condition": "row == 1 && N"})
    assert "such as tl.program_id(0) == 3" in dap.output("console")


async def test_a_kernel_in_a_graph(dap):
    assert await start(dap, "graph", KERNELS.relu) == KERNELS.relu
    assert await dap.value("acc.shape") == "(64, 64)"
    await finish(dap, "graph")


async def test_a_fault_in_an_optimised_kernel_has_a_true_stack(dap):
    await start(dap, "stray")
    calls = [("fetch", KERNELS.fetch), ("largest", KERNELS.largest), ("stray", KERNELS.stray)]
    assert dap.places()[:4] == [*calls, (LAUNCHED, 0)]


async def test_autotuning_stops_once_in_the_configuration_that_wins_alone(dap):
    winner = alone(TUNED.path).splitlines()[0]
    await dap.start(python_config(TUNED, debugPython=False), {TUNED.path: [TUNED.zeros]})
    await dap.halt()
    size = winner.split()[1]
    assert re.fullmatch(rf"mm_relu \[BM={size}, BN={size}, num_warps=\d\]", dap.top["name"])
    await dap.set_breakpoints(TUNED.path)
    assert await dap.finish() == 0
    assert dap.output("stdout").startswith(winner)
