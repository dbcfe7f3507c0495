from pathlib import Path

from tests.dump.test_inspection import WRECK
from tests.support import GRID, needs_nvim_dap, run_nvim


@needs_nvim_dap
def test_focus_moves_without_resuming(adapter_env, tmp_path):
    script = Path(__file__).with_name("nvim_dap.lua")
    report = run_nvim(script, WRECK.values(), adapter_env, tmp_path)
    first = {
        "thread": "wreck: block 1,1 thread 5,0,0 (faulted)",
        "line": GRID.poke,
        "id": "305",
    }
    moved = {"thread": "wreck: block 0,1 thread 3,2,1", "line": GRID.park, "id": "252"}
    assert report == {"resumes": 0, "stops": [first, moved, moved]}
