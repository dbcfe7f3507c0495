"""Triton's stops, in dumps that the adapter saved."""

import numpy

from tests.data.programs import read_array
from tests.programs.triton import inputs
from tests.support import DUMPS, PROGRAMS, Marked

KERNELS = Marked("triton/kernels.py")


async def open_dump(dap, name):
    await dap.start(
        {"coreFile": str(DUMPS / f"{name}.nvcudmp.xz"), "cwd": str(PROGRAMS / "triton")}
    )
    await dap.halt()


async def test_a_programs_blocks_in_the_second_turn_of_a_loop(dap):
    await open_dump(dap, "triton")
    assert dap.stop["reason"] == "pause"
    assert dap.places() == [("attend", KERNELS.mix), ("attention", KERNELS.attend)]
    part, head = [int(await dap.value(f"tl.program_id({axis})")) for axis in (0, 1)]
    names = [each["name"] for each in await dap.threads()]
    assert f"attention: program {part},{head}" in names
    q, k = inputs.QUERIES[head, 64 * part :][:64], inputs.KEYS[head]
    scores = q @ k.T * 0.125
    expected = {"q": q, "k": k[64:].T, "scores": scores[:, 64:], "new_top": scores.max(1)}
    for name, block in expected.items():
        numpy.testing.assert_array_equal((await read_array(dap, name)).astype("float32"), block)
    assert [await dap.value(each) for each in ("start", "BN", "keys.offsets")] == [
        "64",
        "64",
        "(0, 64)",
    ]


async def test_a_fault_in_an_inlined_helper_has_its_callers(dap):
    await open_dump(dap, "triton_fault")
    calls = [("fetch", KERNELS.fetch), ("largest", KERNELS.largest), ("stray", KERNELS.stray)]
    assert (dap.stop["reason"], dap.places()) == ("exception", calls)
