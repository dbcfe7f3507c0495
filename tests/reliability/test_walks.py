"""Random requests to a real adapter. DAP_CUDA_WALKS sets how many walks each subject gets."""

import os

import pytest

from tests.dump.test_inspection import WRECK
from tests.reliability.order import Order
from tests.reliability.walk import Subject, Walk
from tests.support import GRID, Marked

LAPS, MAIN, NATIVE = map(Marked, ["laps.c", "mixed/main.py", "mixed/native.c"])

seeded = pytest.mark.parametrize("seed", range(int(os.environ.get("DAP_CUDA_WALKS", "4"))))


@pytest.fixture
def walk(adapter_env, tmp_path, seed):
    async def run(subject, bursts=30):
        async with Walk(adapter_env, tmp_path / "traffic.log", subject, seed) as client:
            await client.run(bursts)
        assert client.process.returncode == 0
        assert not client.order.faults
        assert client.order.stops
        assert not client.output("important")
        client.check_transcript()

    return run


@seeded
async def test_c_program(walk, laps):
    await walk(
        Subject(
            config={"program": laps, "args": ["300"]},
            lines={LAPS.path: [LAPS.square, LAPS.call, LAPS.known, LAPS.nap, LAPS.end]},
            functions=["square", "usleep", "nowhere"],
            expressions=["lap", "value", "&laps", "square(3)", "1 +"],
            conditions=["lap % 7 == 0", "laps < 0", "nothing"],
            truths={(LAPS.path, LAPS.known): "squared == lap * lap"},
        )
    )


@seeded
async def test_python_that_calls_c(walk, mixed):
    await walk(
        Subject(
            config=mixed("laps"),
            lines={
                MAIN.path: [MAIN.double, MAIN.scale, MAIN.after_scale, MAIN.report],
                NATIVE.path: [NATIVE.twice, NATIVE.scale, NATIVE.scale_return],
            },
            functions=["double", "twice", "nowhere"],
            expressions=["number", "value", "1 +"],
            conditions=["number % 7 == 0", "value % 7 == 0"],
            truths={
                (MAIN.path, MAIN.after_scale): "result == 2 * number",
                (NATIVE.path, NATIVE.scale_return): "scaled == 2 * value",
            },
        )
    )


def on_grid(config):
    return Subject(
        config=config,
        lines={GRID.path: [GRID.store, GRID.even, GRID.odd, GRID.twice, GRID.result, GRID.report]},
        functions=["twice", "diverge", "nowhere"],
        expressions=["i", "id", "x", "tile", "1 +"],
        conditions=["threadIdx.x == 70", "i == 300", "nothing"],
        truths={
            (GRID.path, line): "i == blockIdx.x * 256 + threadIdx.x"
            for line in (GRID.store, GRID.even, GRID.odd)
        },
    )


@seeded
async def test_core_dump(walk):
    await walk(on_grid(WRECK))


@pytest.mark.gpu
@seeded
async def test_kernel(walk, grid):
    await walk(on_grid({"program": grid, "args": ["diverge", "2"]}), bursts=12)


@pytest.mark.parametrize(
    "events", ["continued continued", "exited stopped", "terminated exited", "terminated " * 2]
)
def test_illegal_orders_are_noticed(events):
    order = Order()
    for command in ("initialize", "configurationDone"):
        order.see({"type": "response", "command": command, "success": True})
    for name in ["stopped", *events.split()]:
        assert not order.faults
        order.see({"type": "event", "event": name, "body": {"threadId": 1}})
    assert order.faults
