"""Variables that nvcc's debug information has in the wrong register."""

import pytest

from tests.support import Marked

pytestmark = pytest.mark.gpu
BRANCHES = Marked("branches.cu")


async def test_a_variable_has_its_own_value_after_a_branch(dap, build):
    program = build("nvcc", BRANCHES.path, "-arch=native", "-g", "-G")
    wanted = [
        {"line": BRANCHES.chosen, "condition": "b == 3"},
        {"line": BRANCHES.other_branch, "condition": "*from == 6"},
        {"line": BRANCHES.later_turn, "condition": "k == 0 && sum == 2"},
    ]
    await dap.start({"program": program}, {BRANCHES.path: wanted})
    assert (await dap.halt(), await dap.where()) == (BRANCHES.chosen, (0, 7))
    values = await dap.values(dap.top)
    assert (values["b"], values["larger"]) == ("3", "7")
    assert await dap.console("across b + threadIdx.x") == "10 in all 8"
    assert (await dap.go(), await dap.where()) == (BRANCHES.other_branch, (0, 6))
    assert await dap.value("count") == str(6 << 33)
    assert (await dap.go(), await dap.where()) == (BRANCHES.later_turn, (0, 2))
    assert (await dap.values(dap.top))["sum"] == "2"
