"""The last step of docs/getting-started.md, with the requests that F5 sends in VS Code."""

import shutil
from pathlib import Path

import pytest

from dap_cuda import demo
from tests.support import needs

pytestmark = [pytest.mark.gpu, needs("cuda.bindings")]
VSCODE = {"clientID": "vscode", "supportsProgressReporting": True, "supportsInvalidatedEvent": True}


async def press_f5(dap, path):
    await dap.request("setExceptionBreakpoints", {"filters": ["launch", "uncaught"]})
    config = {
        "type": "dap-cuda",
        "request": "launch",
        "program": path,
        "cwd": str(Path(path).parent),
    }
    await dap.start(config, {path: [{"line": 16, "condition": "i == 96"}]}, **VSCODE)
    assert await dap.halt() == 16
    assert (await dap.value("blockIdx.x"), await dap.value("threadIdx.x")) == ("1", "32")


async def test_the_thread_stops_before_its_crash(dap, tmp_path):
    await press_f5(dap, shutil.copy(demo.SCRIPT, tmp_path))
    assert await dap.value("source") == "0x0"
    assert [await dap.go("next"), await dap.go("stepIn")] == [17, 9]
    assert (await dap.go(), dap.stop["reason"]) == (9, "exception")
    assert "block 1 thread 32 tried to read 4 bytes at 0x0" in dap.stop["text"]


async def test_the_mended_kernel_runs_to_its_end(dap, tmp_path):
    mended = Path(demo.SCRIPT).read_text().replace("i == 96 ? nullptr : ", "")
    (path := tmp_path / "gather.py").write_text(mended)
    await press_f5(dap, str(path))
    assert await dap.finish() == 0
