import pytest

from tests.dump.test_inspection import WRECK
from tests.support import GRID


@pytest.fixture(autouse=True)
async def opened(dap, request):
    await dap.start(WRECK, clientID=getattr(request, "param", "vscode"))
    await dap.halt()


async def test_logical_and_physical_coordinates_agree(dap):
    first = await dap.request("cuda/focus")
    assert first["threadId"] == dap.thread
    moved = await dap.request("cuda/focus", {"block": [0, 1], "thread": [3, 2, 1]})
    assert (moved["focus"]["block"], moved["focus"]["lane"]) == ([0, 1, 0], 52 - 32)
    assert await dap.event("cuda/focusChanged")
    assert (await dap.event("cuda/focusChanged"))["body"] == moved
    physical = {part: first["focus"][part] for part in ("sm", "warp", "lane")}
    assert await dap.request("cuda/focus", physical) == first


async def test_a_missing_part_stays_whatever_was_inspected_since(dap):
    await dap.focus(block=[0], thread=[2, 1])
    for thread in await dap.threads():
        await dap.frames(thread["id"])
    focus = (await dap.request("cuda/focus", {"block": [1]}))["focus"]
    assert (focus["block"], focus["thread"]) == ([1, 0, 0], [2, 1, 0])


@pytest.mark.parametrize(
    ("opened", "expected"),
    [("vscode", ["stopped"]), ("neovim", ["continued", "thread", "thread", "stopped"])],
    indirect=["opened"],
)
async def test_each_editor_gets_the_events_that_move_its_focus(dap, expected):
    seen = len(dap.received)
    answer = await dap.console("cuda block 1 thread (2, 3)")
    assert answer.startswith("kernel 0 block 1 thread 2,3 (device 0 sm ")
    await dap.halt()
    names = [each.get("event") or each["command"] for each in dap.received[seen:]]
    assert names == ["evaluate", *expected, "cuda/focusChanged", "stackTrace"]
    assert dap.stop["allThreadsStopped"]
    assert await dap.value("id") == "123"


@pytest.mark.parametrize("opened", ["neovim"], indirect=True)
async def test_nvim_dap_is_told_again_after_a_refused_step(dap):
    thread = dap.thread
    await dap.refused("next", {"threadId": thread})
    assert (await dap.stopped())["threadId"] == thread


async def test_focus_follows_a_raw_command(dap):
    await dap.console("-exec cuda block (0,0,0) thread (4,0,0)")
    await dap.halt()
    assert await dap.value("id") == "4"
    assert "wreck" in await dap.console("info cuda kernels")


async def test_nsight_request(dap):
    wanted = {"type": "software", "blockIdx": {"x": 0}, "threadIdx": {"y": 2}}
    assert (await dap.request("changeCudaFocus", {"focus": wanted}))["focus"] == {
        "type": "software",
        "blockIdx": {"x": 0, "y": 1, "z": 0},
        "threadIdx": {"x": 5, "y": 2, "z": 0},
    }


async def test_absent_threads_are_answered_with_the_resident_ones(dap):
    before = await dap.request("cuda/focus")
    for wanted, answer in [
        ({"block": [2]}, "the grid is only 2 x 2 x 1. Resident blocks: 0,0 to 1,1."),
        ({"thread": [7]}, "Resident threads of that block: 0,0,0 to 6,4,1."),
        ({"kernel": 9}, "Kernels: 0 (wreck)."),
        ({"lane": 40}, "Resident lanes: 0 to 31."),
        ({"warp": 40}, "Resident warps: 0 to 2."),
        ({"sm": 999}, "Resident SMs: "),
        ({"device": 5}, "Resident devices: 0."),
        ({"sm": 1, "block": [1]}, "either"),
        ({"block": [-1]}, "block[0]"),
    ]:
        assert answer in await dap.refused("cuda/focus", wanted)
    assert "Write them like" in await dap.refused("evaluate", {"expression": "cuda block x"})
    assert await dap.request("cuda/focus") == before


async def test_lists(dap):
    async def listed(word, **arguments):
        body = await dap.request(f"cuda/{word}", arguments)
        return body[word], body["total"]

    totals = {"devices": 1, "contexts": 1, "sms": 4, "warps": 3, "lanes": 32, "kernels": 1}
    for word, total in (totals | {"launchTrace": 1, "blocks": 4, "threads": 280}).items():
        rows, reported = await listed(word)
        assert (word, len(rows), reported) == (word, total, total)
    (kernel,), _ = await listed("kernels")
    assert (kernel["name"], kernel["blockDim"]) == ("wreck", [7, 5, 2])
    everything, _ = await listed("threads")
    assert await listed("threads", start=69, count=3) == (everything[69:72], 280)
    assert everything[70]["block"] == [1, 0, 0]
    assert (everything[0]["path"], everything[0]["line"]) == (GRID.path, GRID.park)
    assert (await listed("threads", thread=[6, 4, 1]))[1] == 4
    assert (await listed("threads", lane=10))[1] == 8
    assert await listed("threads", block=[9]) == ([], 0)
    warps, total = await listed("warps", kernel=0)
    assert total == 12
    assert {(each["sm"], each["warp"]) for each in warps} == {
        (each["sm"], each["warp"]) for each in everything
    }
    lanes, _ = await listed("lanes")
    assert [each["state"] for each in lanes] == ["diverged", "active"] * 16
    assert ["exception" in each for each in lanes] == [False, True] * 16
    assert lanes[1]["line"] == GRID.poke


async def test_completion_in_a_device_frame(dap):
    async def labels(text):
        arguments = {"text": text, "column": len(text) + 1, "frameId": dap.stack[1]["id"]}
        return [each["label"] for each in (await dap.request("completions", arguments))["targets"]]

    assert await labels("1 + pair.w") == ["weight"]
    assert await labels("cuda block 1 th") == ["thread"]
