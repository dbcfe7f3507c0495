"""The check `nan` in PyTorch's own ops, which is the same on the CPU and on a GPU."""

import os
import re
import subprocess

import pytest

from tests.support import PROGRAMS, ROOT, Marked, reported

NANS = Marked("checks/torch_nans.py")
GIVEN = """import torch
data = torch.tensor([[1.0, 2.0], [float("nan"), 4.0]], device="{}")
print(data.mean().item())
print((data.T * 2).sum().item())
ignored = torch.zeros(2, device=data.device) / 0
assert ignored.isnan().all()
"""
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def at(name):
    return f"torch_nans.py:{getattr(NANS, name)}"


EXPECTED = {
    "softmax": f"A NaN is made at {at('softmax')}, by `softmax`, in element [1, 0] and 3 more of a "
    "tensor (float32, shape (3, 4)). Its input has -inf in 4 of 12 elements. "
    f"The host reads it at {at('read')}.",
    "normalise": "by `0 / 0`, in element [1, 0] and 3 more of a tensor (float32, shape (2, 4)). "
    f"It is printed at {at('printed')}.",
    "distance": f"in the backward pass of {at('distance')}, by `inf * 0`, in element [2] of a "
    f"tensor (float32, shape (4,)). It is in a parameter at {at('step')}.",
    "masked": "by `sqrt(-0.5)`, in element [2] and 1 more of a tensor (float32, shape (4,)). "
    "The forward pass masks it, but the backward pass does not.",
    "custom": f"A NaN is made at {at('custom')}, by `0 * inf`",
    "in_place": "by `? / 0`, in element [0] and 1 more of a tensor (float32, shape (2,)). That op",
    "statistics": "Its argument `input` has inf in 1 of 4 elements. The host reads it",
    "spectrum": f"It has mixed with a NaN from {at('mixed')}, so that may be the one.",
    "entropy": "by `0 * -inf`, in element [2] and 1 more of a tensor (float32, shape (4,)). "
    "A tensor holds it as the program ends with an exception.",
}


@devices
async def test_each_kept_nan_is_found_once_and_results_are_unchanged(dap, torch_python, device):
    dap.timeout = 120
    config = {"program": NANS.path, "python": torch_python, "args": [device], "checks": ["nan"]}
    await dap.start(config)
    found = {}
    while event := (await dap.event("stopped", "terminated")).get("body"):
        await dap.printed("twins done")
        top = (await dap.frames(event["threadId"]))[0]
        assert (top["source"]["path"], event["check"]) == (NANS.path, "nan")
        assert found.setdefault(top["line"], event["text"]) is event["text"]
        await dap.request("continue", {"threadId": event["threadId"]})
    assert list(found) == [getattr(NANS, each) for each in EXPECTED], found
    for text, expected in zip(found.values(), EXPECTED.values(), strict=True):
        assert expected in text
    alone = subprocess.run([torch_python, NANS.path, device], capture_output=True, text=True)
    assert dap.output("stdout") == alone.stdout
    assert not re.search("not known to dap-cuda|could not test|dapcuda_", dap.output("console"))


@devices
def test_a_nan_in_the_data_is_traced_to_its_element(adapter_env, torch_python, tmp_path, device):
    (script := tmp_path / "given.py").write_text(GIVEN.format(device))
    status, report = reported(adapter_env, "run", "--check=nan", "--", torch_python, str(script))
    stop, second = report["stops"]
    assert second["place"]["line"] == 4
    assert (status, stop["frames"][0]["name"], stop["place"]["line"]) == (1, "<module>", 3)
    assert (
        "`mean` is given a NaN at given.py:3, in element [1, 0] of a tensor (float32"
        in stop["detail"]
    )


@pytest.mark.gpu
def test_the_scan_kernel_agrees_with_pytorch(torch_python):
    program = PROGRAMS / "checks/torch_scan.py"
    subprocess.run([torch_python, program], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
