"""The rows of `record:` logpoints: how they are gathered, summed up, saved and drawn."""

import time

import numpy
import pytest

from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.errors import UserError
from dap_cuda.launches.records.heat_map import MOST_CELLS, HeatMap
from dap_cuda.launches.records.saving import save
from dap_cuda.launches.records.store import Store
from dap_cuda.launches.records.summary import summary_of
from dap_cuda.protocol.views import RecordingArguments, Span
from tests.rows import handed_over, rows_of

ONE = BreakpointSpec("/k.py", 3, condition="1", log_message="record: a[i / 2]")
TWO = BreakpointSpec("/k.py", 5, condition="i > 0", log_message="record: file; block")
SPECS = {each.site: each for each in (ONE, TWO)}
NAMING = "block {} thread {}".format


def ones(launch, *values, dtype="f4", spec=ONE):
    return rows_of(spec, launch, 0, range(len(values)), numpy.array(values, dtype))


def twos(launch, *values):
    return rows_of(TWO, launch, 1, 0, numpy.array(values, "i8"), numpy.array(values, "f2"))


@pytest.fixture
def store(tmp_path):
    def add(data, specs=SPECS):
        with (tmp_path / "rows").open("ab") as file:
            file.write(data)
        made.take_in(specs)

    made = Store(tmp_path / "rows")
    made.append = add
    return made


def listed(store):
    return [(e.launch.tolist(), e.values[0].tolist(), e.is_unfinished) for e in store.parts]


def test_a_launch_that_is_being_written_waits(store):
    data = handed_over(ones(1, 5, 6)) + handed_over(ones(2, 7))
    store.append(data[:-3])
    assert listed(store) == [([1, 1], [5, 6], False)]
    store.append(data[-3:])
    assert listed(store)[1:] == [([2], [7], False)]


def test_the_rows_of_two_builds_may_come_together(store):
    store.append(handed_over(ones(1, 5) + twos(1, 8, 9)))
    assert listed(store) == [([1], [5], False), ([1, 1], [8, 9], False)]
    assert not store.dropped


def test_only_the_launches_that_a_condition_names_are_kept(store):
    spec = BreakpointSpec("/k.py", 3, log_message="record: x", launches="$launch % 2 == 0")
    data = b"".join(handed_over(ones(each, each, spec=spec)) for each in range(1, 6))
    store.append(data + handed_over(ones(6, 6)), {spec.site: spec})
    assert listed(store) == [([2, 4], [2, 4], False)]


def test_midway_the_rows_of_earlier_launches_are_left_out(store):
    store.append(handed_over(ones(1, 1, 1, 1)))
    buffer = ones(2, 20) + ones(1, 1) + ones(2, 22) + bytes(48)
    store.note_midway(buffer, SPECS, ())
    assert listed(store)[1:] == [([2, 2], [20, 22], True)]
    assert summary_of(store.parts, NAMING).startswith(
        "Logpoint k.py:3 has recorded 5 rows in 2 launches, from 1 to 2. "
        "That includes 2 rows so far of launch 2, which has not ended."
    )
    store.append(handed_over(ones(2, 20, 21, 22)))
    assert listed(store)[1:] == [([2] * 3, [20, 21, 22], False)]
    store.note_midway(ones(3, 30), SPECS, {3})
    assert len(store.parts) == 2


def test_the_debuggers_rows_of_a_launch_that_is_run_again_are_dropped(store):
    for kernel in (1, 2):
        store.add(ONE, GpuKey(kernel, (0, 0, 0), (0, 0, 0)), kernel, [("uint64", 2**64 - kernel)])
    store.note_running([2])
    assert listed(store) == [([1], [2**64 - 1], False), ([2], [2**64 - 2], True)]
    assert [store.forget_run(1), store.forget_run(2), len(store.parts)] == [False, True, 1]


def test_the_first_nan_is_by_launch_block_and_thread(store):
    values = numpy.array([numpy.nan] * 3 + [-numpy.inf, 0.1], "f4")
    blocks = [(0, 2, 0), (3, 1, 0), (3, 1, 0), (0, 0, 0), (0, 0, 0)]
    store.append(handed_over(rows_of(ONE, 4, blocks, [0, 9, 8, 0, 1], values)))
    store.append(handed_over(ones(5, numpy.nan)))
    assert summary_of(store.parts, NAMING).split("\n")[1] == (
        "  a[i / 2]: min -inf, max 0.1, mean -inf, 4 NaNs, "
        "the first in launch 4, block 3,1 thread 8"
    )


def test_logpoints_and_workers_share_one_file(store, tmp_path):
    store.append(handed_over(ones(1, 5, 6)) + handed_over(twos(2, 8, 1024)))
    first, second = store.parts
    out = tmp_path / "out"
    assert save(out, [], [ONE], 0, "job", 10) == (out / "record.npz", 0)
    save(out, [second], [], 0, "job", 11)
    save(out, [first], [], 7, "job", 12)
    assert save(out, [first, second], [], 0, "job", 11)[1] == 6
    save(out, [], [ONE, TWO], 0, "job", 10)
    table = {name: each.tolist() for name, each in numpy.load(out / "record.npz").items()}
    assert table.pop("$logpoints") == ["/k.py:3 a[i / 2]", "/k.py:5 file; block if i > 0"]
    assert str(table.pop("a[i / 2]")) == "[5.0, 6.0, 5.0, 6.0, nan, nan]"
    assert str(table.pop("(block)")) == "[nan, nan, nan, nan, 8.0, 1024.0]"
    has_first = [True] * 4 + [False] * 2
    assert table == {
        "launch": [1, 1, 1, 1, 2, 2],
        "block": [[0, 0, 0]] * 4 + [[1, 0, 0]] * 2,
        "thread": [[x, 0, 0] for x in (0, 1, 0, 1, 0, 0)],
        "file": [0, 0, 0, 0, 8, 1024],
        "$has a[i / 2]": has_first,
        **{f"$has {name}": [not each for each in has_first] for name in ("file", "(block)")},
        "$logpoint": [0, 0, 0, 0, 1, 1],
        "$process": [12, 12, 11, 11, 11, 11],
        "$unfinished": [False] * 6,
        "$dropped": [[12, 7]],
        "$version": 1,
        "$job": "job",
    }
    assert numpy.load(out / "record.npz")["file"].dtype == "int64"


def test_no_file_is_overwritten(store, tmp_path):
    store.append(handed_over(ones(1, 5)))
    for job in ("first", "second"):
        save(tmp_path / "runs", store.parts, [], 0, job, 1)
    jobs = {each.name: str(numpy.load(each)["$job"]) for each in (tmp_path / "runs").iterdir()}
    assert jobs == {"record.npz": "second", "record-earlier-1.npz": "first"}
    numpy.savez(tmp_path / "record.npz", mine=[1])
    (tmp_path / "record-1.npz").symlink_to(tmp_path / "nowhere")
    assert save(tmp_path, store.parts, [], 0, "job", 1) == (tmp_path / "record-2.npz", 1)
    assert numpy.load(tmp_path / "record.npz").files == ["mine"]


def test_a_million_rows_take_a_fraction_of_a_second(store, tmp_path):
    index = numpy.random.default_rng(0).permutation(1 << 15).repeat(32) * 32
    index = (index + numpy.arange(1 << 20) % 32).astype("i4")
    data = handed_over(rows_of(TWO, 1, index // 256, index % 256, index, index.astype("f4")))
    began = time.process_time()
    store.append(data)
    assert "min 0, max 1048575" in summary_of(store.parts, NAMING)
    path, _ = save(tmp_path, store.parts, [], 0, "job", 1)
    assert time.process_time() - began < 2
    assert (numpy.load(path)["file"] == numpy.arange(1 << 20)).all()


def heat_map(store, is_triton=False, is_whole=True, **asked):
    return HeatMap(store.parts, 0, RecordingArguments(**asked), is_triton, is_whole)


def test_a_large_grid_is_opened_step_by_step(store):
    x, y = (each.ravel() for each in numpy.mgrid[:300, :200])
    blocks = numpy.stack([x, y, 0 * x], 1)
    store.append(handed_over(rows_of(ONE, 1, blocks, 3, (x + 1000 * y).astype("i4"))))
    whole = heat_map(store, statistic="max")
    cells = whole.cells()
    assert (whole.columns, whole.rows, len(cells) <= MOST_CELLS) == (75, 50, True)
    cell = cells[76]
    assert (cell.text, cell.number) == ("blocks 4,4 to 7,7: 4004 to 7007, 16 rows", 7007)
    cell = heat_map(store, blocks=cell.blocks).cells()[6]
    assert cell.text == "block 6,5: 5006, 1 row"
    (cell,) = heat_map(store, blocks=cell.blocks).cells()
    assert (cell.position, cell.text, cell.blocks) == (3, "block 6,5 thread 3: 5006", None)
    assert cell.thread.condition == "blockIdx.x == 6 && blockIdx.y == 5 && threadIdx.x == 3"
    (cell,) = heat_map(store, is_whole=False, blocks=Span((6, 5, 0), (6, 5, 0))).cells()
    assert cell.thread.condition.count("==") == 6
    for span in (Span((300, 0, 0), (2**62, 9, 9)), Span((5, 0, 0), (-(2**62), 0, 0))):
        with pytest.raises(UserError, match="Nothing was recorded there"):
            heat_map(store, blocks=span)


def test_an_element_leads_to_its_program(store):
    store.append(handed_over(rows_of(ONE, 1, 0, [2] * 9, numpy.arange(9, dtype="f4"))))
    (cell,) = heat_map(store, is_triton=True).cells()
    assert cell.text == "program 0 element 2: 0, 1, 2, 3, 4, ... 8 (9 passes)"
    assert (cell.thread.condition, cell.thread.focus.thread) == ("tl.program_id(0) == 0", [0, 0, 0])
