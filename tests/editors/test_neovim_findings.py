"""The plug-in's list of findings, from a log that the real compute-sanitizer wrote."""

import pytest

from tests.editors import test_neovim
from tests.sanitizer import conftest
from tests.sanitizer.test_findings import NATIVE, playing
from tests.support import needs_nvim_dap

adapter_env, nvim = conftest.adapter_env, test_neovim.nvim


@pytest.fixture
async def races(dap):
    await dap.start(playing("native_race", checks=["race"]), clientID="neovim")
    await dap.halt()
    first = dap.stop, dap.stack
    await dap.go()
    return first, (dap.stop, dap.stack)


def test_findings_and_their_places_fill_a_quickfix_list(races, nvim):
    nvim.lua('require("dap-cuda").setup()')
    nvim.command("CudaFindings")
    assert "no fault or finding" in nvim.said()
    add = 'require("dap-cuda.findings").add(...)'
    nvim.lua(add, *races[0])
    nvim.lua(add, *races[0])
    nvim.command("CudaFindings")
    finding, write, read = nvim.quickfix()
    assert finding[:2] == read[:2] == ("native.cu", NATIVE.transpose_read)
    assert finding[2].endswith("It needs __syncthreads().")
    assert (write[1], write[2][:15]) == (NATIVE.transpose_write, "write by thread")
    nvim.lua(add, *races[1], "rank 1")
    assert nvim.quickfix()[3][2].startswith("rank 1: ")
    nvim.keys("j<CR>")
    assert (nvim.filetype(), nvim.line()) == ("cuda", NATIVE.transpose_write)


@needs_nvim_dap
def test_nvim_dap_lists_the_findings_of_a_chosen_check(nvim):
    nvim.with_nvim_dap()
    nvim.command("CudaChecks race")
    nvim.debug(playing("native_race"))
    nvim.until(nvim.line, NATIVE.transpose_read)
    nvim.command("CudaFindings | wincmd p")
    assert len(nvim.quickfix()) == 3
    nvim.command("DapContinue")
    nvim.until(lambda: len(nvim.quickfix()), 6)
    nvim.lua('require("dap").restart()')
    nvim.until(lambda: len(nvim.quickfix()), 3)
    nvim.end()
