import json

import pytest

from tests.data.fault_cases import CASES, TRUTH
from tests.data.programs import FAULTS, FOLDER

_RUNS = [
    *(pytest.param(each, False, id=f"{each.id}-dump") for each in CASES if each.has_dump),
    *(
        pytest.param(each, True, id=f"{each.id}-live", marks=pytest.mark.gpu)
        for each in CASES
        if not each.is_light
    ),
]


@pytest.mark.parametrize(("case", "is_live"), _RUNS)
async def test_true_threads_are_named_or_only_the_warp(dap, nvcc, case, is_live):
    if is_live:
        await dap.start({"program": nvcc(FAULTS, case.is_optimised), "args": [case.kind]})
        await dap.printed("]}")
        truth = json.loads(dap.output("stdout"))
    else:
        await dap.start({"coreFile": str(case.dump), "cwd": FOLDER})
        truth = json.loads(TRUTH.read_text())[case.id]
    await dap.halt()
    text = (await dap.request("exceptionInfo", {"threadId": dap.thread}))["description"]
    lanes = (await dap.request("cuda/lanes"))["lanes"]
    named = [each["thread"] for each in lanes if each.get("faulted")]
    assert all(each in truth["threads"] for each in named)
    assert case.attempt in text
    if case.is_named:
        assert named == truth["threads"]
    if named:
        assert (await dap.request("cuda/focus"))["focus"]["thread"] == named[0]
        assert "address" not in truth or f" at {truth['address']:#x}," in text
        own = next(each for each in dap.stack if each.get("source", {}).get("path") == FAULTS.path)
        assert own["line"] == getattr(FAULTS, own["name"])
        names = [each["name"] for each in await dap.threads()]
        assert [name.endswith("(faulted)") for name in names].count(True) == len(named)
        assert all(name.endswith("(faulted)") for name in names[: len(named)])
    else:
        assert "Only the warp is known" in text
