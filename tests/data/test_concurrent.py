"""Every request, with two kernels on the GPU, and with two contexts."""

import pytest

from tests.data.programs import CONCURRENT, FOLDER, evaluated, read_array, read_memory, shown
from tests.support import DUMPS, reported


async def stop_at_fault(dap, is_live, nvcc, mode):
    if is_live:
        await dap.start({"program": nvcc(CONCURRENT), "args": [mode], "launchBlocking": False})
    else:
        await dap.start({"coreFile": str(DUMPS / f"{mode}.nvcudmp.xz"), "cwd": FOLDER})
    assert (await dap.halt(), dap.top["name"]) == (CONCURRENT.store, "scatter")
    assert (await dap.where())[1] == 9


async def check_focused_kernel(dap, name, blocks, threads):
    """Each answer must be about this kernel alone."""
    number = (await dap.request("cuda/focus"))["focus"]["kernel"]
    own = {"kernel": number}
    for word in ("kernels", "launchTrace"):
        assert [each["name"] for each in (await dap.request(f"cuda/{word}", own))[word]] == [name]
    totals = {"blocks": blocks, "threads": blocks * threads, "warps": blocks * threads // 32}
    for word, total in totals.items():
        body = await dap.request(f"cuda/{word}", own)
        assert (body["total"], {each["kernel"] for each in body[word]}) == (total, {number})
    assert (await dap.request("cuda/lanes"))["total"] == 32
    assert (await dap.request("cuda/sms", own))["total"] <= blocks
    assert (await dap.request("cuda/devices", own))["total"] == 1
    assert (await dap.request("cuda/locate"))["kernel"]["name"] == name
    assert (await dap.request("cuda/blockMap"))["map"]["kernel"]["name"] == name
    assert (await dap.values(dap.top, "CUDA"))["blockDim"] == f"({threads},1,1)"
    assert await dap.console("across block: threadIdx.x") == f"0…{threads - 1}"
    for scope in (await dap.request("scopes", {"frameId": dap.top["id"]}))["scopes"]:
        assert await shown(dap, scope)
    pointer = {"memoryReference": dap.top["instructionPointerReference"], "instructionCount": 2}
    assert len((await dap.request("disassemble", pointer))["instructions"]) == 2
    await dap.request("cuda/inlineValues", {"frameId": dap.top["id"]})


async def test_two_kernels(dap, is_live, nvcc):
    await stop_at_fault(dap, is_live, nvcc, "streams")
    kernels = {
        each["name"]: each["kernel"] for each in (await dap.request("cuda/kernels"))["kernels"]
    }
    assert kernels.keys() == {"idle", "scatter"}
    listed = [each for each in await dap.threads() if each["name"].startswith("idle: ")]
    assert (await dap.frames(listed[0]["id"]))[-1]["line"] == CONCURRENT.idle
    assert (
        "thread 9 tried to write"
        in (await dap.request("exceptionInfo", {"threadId": dap.thread}))["description"]
    )
    assert (await read_array(dap, "out@4")).tolist() == [1] * 4
    assert (await read_memory(dap, (await evaluated(dap, "out"))["memoryReference"], 1))[0] == b"\1"
    await check_focused_kernel(dap, "scatter", 3, 32)
    for where, name in (({"block": [2]}, "scatter"), ({"thread": [40]}, "idle")):
        assert [each["name"] for each in (await dap.request("cuda/kernels", where))["kernels"]] == [
            name
        ]
    assert (await dap.request("cuda/threads"))["total"] == 3 * 32 + 2 * 64
    await dap.focus(kernel=kernels["idle"])
    await check_focused_kernel(dap, "idle", 2, 64)
    await dap.focus(block=[1], thread=[63])
    assert "Resident blocks: 0 to 1" in await dap.refused("cuda/focus", {"block": [2]})


async def test_two_contexts(dap, is_live, nvcc):
    await stop_at_fault(dap, is_live, nvcc, "contexts")
    assert (await dap.request("cuda/contexts"))["total"] == 2
    await check_focused_kernel(dap, "scatter", 3, 32)


@pytest.mark.parametrize("mode", ["streams", "contexts"])
def test_the_report(adapter_env, mode):
    status, report = reported(adapter_env, "core", DUMPS / f"{mode}.nvcudmp.xz", "--cwd", FOLDER)
    (stop,) = report["stops"]
    assert (status, stop["focus"]["thread"], stop["frames"][0]["line"]) == (
        1,
        [9, 0, 0],
        CONCURRENT.store,
    )
