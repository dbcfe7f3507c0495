"""Real cuda-gdb on real GPU core dumps.

In `wreck` (2 x 2 blocks of 7 x 5 x 2) every thread is parked, except in the first warp of the last
block: its odd lanes are in poke(), where thread 5 faults, and its even lanes wait for them.
"""

import gzip
import lzma
import shutil
from pathlib import Path

import pytest

from dap_cuda import demo
from tests.support import DUMPS, GRID, PROGRAMS, Marked, eventually

WRECK = {"coreFile": str(DUMPS / "wreck.nvcudmp.xz"), "cwd": str(PROGRAMS)}


@pytest.fixture
async def wreck(dap):
    await dap.start(WRECK)
    await dap.halt()
    return dap


async def test_fault_is_on_the_line_that_faulted_and_in_the_thread_that_did(wreck):
    assert wreck.stop["reason"] == "exception"
    assert [(each["name"], each["line"], each["source"]["path"]) for each in wreck.stack] == [
        ("poke", GRID.poke, GRID.path),
        ("wreck", GRID.call_poke, GRID.path),
    ]
    info = await wreck.request("exceptionInfo", {"threadId": wreck.thread})
    assert info["exceptionId"] == "Warp Illegal Address"
    assert "block 1,1 thread 5,0,0 tried to write 4 bytes at 0x10," in info["description"]
    assert await wreck.value("target") == "0x10"
    assert await wreck.focus(thread=[1]) == GRID.poke
    # A lane of that warp which was elsewhere keeps its own line.
    await wreck.focus(thread=[4])
    assert [each["name"] for each in wreck.stack] == ["__syncwarp", "wreck"]
    assert wreck.stack[1]["line"] == GRID.rejoin


async def test_assert_stops_on_its_line(dap):
    await dap.start(WRECK | {"coreFile": str(DUMPS / "assert.nvcudmp.xz")})
    assert (await dap.halt(), dap.top["name"]) == (getattr(GRID, "assert"), "checked")
    # cuda-gdb says that i is 8192, which is what the driver left in its register.
    assert (await dap.values(dap.top))["i"].startswith("<lost")
    assert "<lost" in await dap.refused("evaluate", {"expression": "i + 1"})
    assert await dap.value("blockIdx.x * blockDim.x + threadIdx.x") == "333"
    assert "assert() in device code failed, in block 1 thread 77" in dap.stop["text"]
    assert (await dap.threads())[0]["name"] == "checked: block 1 thread 77 (assert failed)"


@pytest.mark.parametrize(
    ("kind", "line"),
    [("assert", Marked("busy_assert.cu").fails), ("trap", Marked("as_alone.cu").trap)],
)
async def test_an_optimised_assert_or_trap_is_not_on_the_line_after(dap, kind, line):
    await dap.start(WRECK | {"coreFile": str(DUMPS / f"optimised_{kind}.nvcudmp.xz")})
    assert await dap.halt() == line
    assert {each["line"] for each in (await dap.request("cuda/threads"))["threads"]} == {line}
    # That would need cuobjdump, which may be missing.
    assert "-data-disassemble" not in dap.log.read_text()


@pytest.mark.parametrize(("step", "line"), [(0, GRID.store), (2, GRID.branch)])
async def test_a_dump_from_a_breakpoint_or_a_step_is_no_trap(dap, step, line):
    await dap.start(WRECK | {"coreFile": str(DUMPS / "steps" / f"{step}.nvcudmp.xz")})
    assert (await dap.halt(), dap.stop["description"]) == (line, "Core dump")


async def test_window_order_and_stable_ids(wreck):
    threads = await wreck.threads()
    assert [each["name"] for each in threads[:4]] == [
        "wreck: block 1,1 thread 5,0,0 (faulted)",
        "wreck: block 1,1 thread 0,0,0 (diverged)",
        "wreck: block 1,1 thread 4,4,0",
        "wreck: block 1,1 thread 1,0,0 (warp faulted)",
    ]
    assert len(threads) == 33
    await wreck.focus(block=[0, 1], thread=[6, 4, 1])
    after = await wreck.threads()
    assert after[0] == {"id": wreck.thread, "name": "wreck: block 0,1 thread 6,4,1"}
    assert after[1] == threads[0]
    assert len(after) == 1 + 6  # The visited thread, and a partial warp.


async def test_window_limit(dap):
    await dap.start(WRECK | {"maxGpuThreads": 3})
    await dap.halt()
    assert len(await dap.threads()) == 3


async def test_values_are_right_in_every_frame_of_every_thread(wreck):
    pairs = {}
    for thread in await wreck.threads():
        x, y, z = map(int, thread["name"].split()[4].split(","))
        expected = 300 + (z * 5 + y) * 7 + x
        for frame in await wreck.frames(thread["id"]):
            variables = await wreck.children(await wreck.scope(frame))
            if frame["name"] in ("wreck", "poke", "park"):
                assert variables["id"]["value"] == str(expected)
        pairs[expected] = variables["pair"]
    # These were made under one focus and are opened after many others.
    for expected, pair in pairs.items():
        members = await wreck.children(pair)
        assert [float(each["value"]) for each in members.values()] == [expected, expected / 2]


async def test_shared_memory_pointers_and_unreadable_values(wreck):
    variables = await wreck.children(await wreck.scope(wreck.stack[1]))
    assert (variables["ids"]["type"], variables["y"]["type"]) == ("@shared int [70]", "float *")
    page = await wreck.children(variables["ids"], start=68, count=10)
    assert {name: each["value"] for name, each in page.items()} == {"[68]": "368", "[69]": "369"}
    assert await wreck.value("&ids[0]", wreck.stack[1]) == "0x400"
    assert await wreck.value("y[1]", wreck.stack[1]) == str(301**2)
    await wreck.focus(thread=[5])
    target = (await wreck.children(await wreck.scope(wreck.top)))["target"]
    assert (await wreck.children(target))["[0]"]["value"].startswith("<error: ")


async def test_cuda_scope_shows_and_moves_the_focus(wreck):
    values = await wreck.values(wreck.top, "CUDA")
    assert values.items() >= {"blockIdx": "(1,1,0)", "blockDim": "(7,5,2)", "lane": "5"}.items()
    scope = await wreck.scope(wreck.top, "CUDA")
    await wreck.set_variable(scope, "threadIdx", "3,2,1")
    await wreck.halt()
    assert await wreck.value("id") == "352"


async def test_a_dump_cannot_run_or_change(wreck):
    for command in ("continue", "next"):
        assert "cannot run" in await wreck.refused(command, {"threadId": wreck.thread})
    (made,) = await wreck.set_breakpoints(GRID.path, GRID.poke)
    assert not made["verified"]
    await wreck.refused("evaluate", {"expression": "id = 3"})
    assert await wreck.value("id") == "305"


async def test_python_kernel_maps_with_nothing_recorded_even_after_it_moved(dap, tmp_path):
    moved = tmp_path / "sub folder" / "rénamed.py"
    moved.parent.mkdir()
    moved.write_text("\n" * 5 + demo.SCRIPT.read_text())
    await dap.start(demo.ATTACH | {"cwd": str(tmp_path)})
    line = await dap.halt()
    assert dap.top["source"]["path"] == str(moved)
    assert moved.read_text().splitlines()[line - 1].strip() == "float value = *source;"


async def test_edited_python_kernel_is_not_guessed(dap, tmp_path):
    (tmp_path / "gather.py").write_text(demo.SCRIPT.read_text().replace("0.5f", "0.7f"))
    await dap.start(demo.ATTACH | {"cwd": str(tmp_path)})
    await dap.halt()
    assert dap.top["source"]["presentationHint"] == "deemphasize"
    await eventually(lambda: "was not found" in dap.output("console"))


async def test_kernel_written_twice_shows_the_compiled_text(dap, tmp_path):
    for name in ("one.py", "two.py"):
        shutil.copy(demo.SCRIPT, tmp_path / name)
    await dap.start(demo.ATTACH | {"cwd": str(tmp_path)})
    line = await dap.halt()
    text = (await dap.request("source", dap.top["source"]))["content"]
    assert text.splitlines()[line - 1].strip() == "float value = *source;"
    assert "same kernel text" in dap.output("console")


async def test_source_map(dap, tmp_path):
    mapping = {"/tmp/dap-cuda-fixtures": str(PROGRAMS)}
    await dap.start(WRECK | {"cwd": str(tmp_path), "sourceMap": mapping})
    await dap.halt()
    assert dap.top["source"]["path"] == GRID.path


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_plain_and_gzip_dumps_with_awkward_names(dap, tmp_path, pack):
    path = tmp_path / 'my "dump" é\n.core'
    path.write_bytes(pack(lzma.decompress((DUMPS / "wreck.nvcudmp.xz").read_bytes())))
    await dap.start(WRECK | {"coreFile": str(path)})
    assert await dap.halt() == GRID.poke


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda packed: None, "No such file"),
        (lambda packed: b"hello", "is not a GPU core dump"),
        (lambda packed: packed[:5000], "cut short"),
        (lambda packed: lzma.decompress(packed)[:100_000], "cut short"),
    ],
)
async def test_bad_dumps_are_named(dap, tmp_path, content, cause):
    path = tmp_path / "dump"
    if data := content((DUMPS / "wreck.nvcudmp.xz").read_bytes()):
        path.write_bytes(data)
    assert cause in await dap.refused("attach", {"coreFile": str(path)})


@pytest.mark.parametrize(
    ("dump", "source", "code"),
    [
        (WRECK["coreFile"], GRID.path, "*target = squared"),
        (demo.ATTACH["coreFile"], demo.SCRIPT, "*source"),
    ],
    ids=["file", "string"],
)
async def test_a_missing_source_has_a_stand_in_until_it_is_located(
    dap, tmp_path, dump, source, code
):
    for name in ("empty", "wrong", "right"):
        (tmp_path / name).mkdir()
    right = Path(shutil.copy(source, tmp_path / "right"))
    wrong = tmp_path / "wrong" / right.name
    wrong.write_text("// Another text.\n" * 200)
    await dap.start({"coreFile": dump, "cwd": str(tmp_path / "empty")}, clientID="vscode")
    line = await dap.halt()
    assert dap.top["source"].keys() == {"name", "sourceReference", "origin"}
    assert (await dap.text())[line - 1].endswith("which was not found.")
    assert dap.stop["description"] == "fault"
    assert dap.stop["text"].startswith("GPU fault: Warp Illegal Address. GPU block 1")
    for text, problem in [("", "Give"), ("nowhere", "There is no"), (wrong, "does not hold")]:
        typed = {"expression": f"-source {text}", "context": "repl"}
        assert problem in await dap.refused("evaluate", typed)
    await dap.console(f"-source {right}")
    line = await dap.halt()
    assert (dap.top["source"]["path"], dap.stop["reason"]) == (str(right), "exception")
    assert code in right.read_text().splitlines()[line - 1]
