"""What is read from the machine code of a real GPU core dump."""

import json
import lzma
import subprocess

import pytest

from dap_cuda.cuda.arrivals import Arrival, Arrivals
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.index_variables import IndexVariables
from dap_cuda.cuda.names import bare_name
from dap_cuda.cuda.unreported import fault_behind
from dap_cuda.gdb import disassembly
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.listings import Listings
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.gdb.problems import is_worth_showing, missed_fault
from dap_cuda.gdb.records import Stop
from tests.support import DUMPS, GRID, eventually

PARKED, WAITING = GpuKey(0, (0, 0, 0), (0, 0, 0)), GpuKey(0, (1, 1, 0), (4, 0, 0))


@pytest.fixture
async def opened(tmp_path):
    (dump := tmp_path / "dump").write_bytes(
        lzma.decompress((DUMPS / "wreck.nvcudmp.xz").read_bytes())
    )
    gdb, path = Gdb(lambda *_: None), find_debugger()
    listings = Listings(gdb, tmp_path)
    env = {"PATH": listings.install(tool_path(path)), "TMPDIR": str(tmp_path)}
    await gdb.start(path, [], str(tmp_path), env)
    await gdb.configure()
    await gdb.send(f"-target-select cudacore {dump}")
    yield gdb, listings
    await listings.close()
    await gdb.close()


@pytest.mark.parametrize(("thread", "again"), [(PARKED, Arrival.UNSURE), (WAITING, Arrival.OLD)])
async def test_a_thread_that_has_not_moved_is_in_doubt_only_in_a_loop(opened, thread, again):
    arrivals = Arrivals(Selector(opened[0]))
    assert await arrivals.note(1, thread, False) is Arrival.NEW
    for _ in range(2):
        arrivals.keep_only([thread.kernel])
        assert await arrivals.note(1, thread, False) is again
    assert await arrivals.note(2, thread, False) is Arrival.NEW
    arrivals.keep_only([])
    assert await arrivals.note(1, thread, False) is Arrival.NEW


async def test_a_fault_is_found_behind_a_stop_of_the_hosts(opened):
    gdb = opened[0]
    hosts = Stop.parse({"reason": "solib-event", "thread-id": "1"})
    found = await fault_behind(hosts, gdb, Grid(gdb), Selector(gdb))
    assert (found.is_gpu_exception, found.meaning) == (True, "Warp Illegal Address")
    assert GpuKey.of(found.focus) == GpuKey(0, (1, 1, 0), (1, 0, 0))
    site = found.fault_site
    assert (bare_name(site.function), site.line) == ("poke", GRID.poke)
    assert site.file.endswith("grid.cu")
    assert site.address < found.frame.address


async def test_the_formulas_of_a_kernels_indices_give_each_threads_values(opened):
    gdb = opened[0]
    selector, grid = Selector(gdb), Grid(gdb)
    indices = IndexVariables(gdb, grid)
    for warp in await grid.warps():
        thread = GpuKey.first_in(warp)
        frames = await selector.frames(thread, 8)
        formulas = await indices.at(0, frames[-1].address)
        assert formulas.keys() == {"block", "rank", "id"}
        async with selector.at(thread, len(frames) - 1):
            # The others are dead by now, and so in no register.
            assert await gdb.evaluate("id") == await gdb.evaluate(formulas["id"])
        # A parameter can be anything.
        assert not await indices.at(0, frames[0].address)
    gdb.assignments += 1
    assert not await indices.review()
    assert not await indices.at(0, frames[-1].address)


async def test_a_register_listing_is_not_taken_for_a_warning(opened):
    async with Selector(opened[0]).at(WAITING) as gdb:
        lines = (await gdb.console("info registers")).console.splitlines()
    assert any(each.startswith("errorpc") for each in lines)
    shown = filter(is_worth_showing, [*lines, "Error: one", "error while two", "warning: three"])
    assert list(shown) == ["Error: one", "error while two", "warning: three"]


def test_the_drivers_log_shows_a_fault_that_cuda_gdb_missed():
    logged = "warning: Cuda Driver error detected: Returning {} from cuMemHostAlloc".format
    said = missed_fault(logged("717 (CUDA_ERROR_INVALID_ADDRESS_SPACE)"))
    assert "GPU fault (CUDA_ERROR_INVALID_ADDRESS_SPACE) that cuda-gdb did not stop at" in said
    assert missed_fault(logged("701 (CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)")) is None


async def test_a_listing_that_is_ready_takes_the_place_of_cuobjdump(opened, tmp_path):
    gdb, listings = opened
    (top,) = await Selector(gdb).frames(PARKED, 1)
    await listings.prepare(top.address)
    (listing,) = await eventually(lambda: list(tmp_path.glob("listings/*.json")))
    listing.write_text(listing.read_text().replace('"BRA"', '"MARKED"'))
    code = await disassembly.function_around(gdb, top.address)
    assert any("MARKED" in each.text for each in code)


async def test_the_stand_in_knows_each_versions_arguments(opened, tmp_path):
    gdb, listings = opened
    (top,) = await Selector(gdb).frames(PARKED, 1)
    await listings.prepare(top.address)
    (listing,) = await eventually(lambda: list(tmp_path.glob("listings/*.json")))
    listing.write_text('"ready"')
    (module,) = (each for each in tmp_path.rglob(listing.stem))

    def answer(*arguments):
        command = ["cuobjdump", *arguments]
        return subprocess.run(command, env=gdb.environment, capture_output=True, text=True).stdout

    for function in ([], ["--function", "wreck"]):
        assert json.loads(answer("--dump-sass", module, "-json", *function)) == "ready"
        # As from 13.5, by gdb/cuda/cuda-asm.c.
        assert json.loads(answer("-json", "--dump-sass", *function, module)) == "ready"
    assert "EXIT" in answer("--dump-sass", module)
    assert "EXIT" in answer("--sort-functions", "-json", "--dump-sass", module)
