"""Findings in an editor, from logs that the real compute-sanitizer wrote on a GPU."""

import sys
from pathlib import Path

import psutil
import pytest

from tests.sanitizer.cases import CASES, FOLDER, LOGS, expect_findings, start
from tests.support import PROGRAMS, Dap, Marked, eventually, has_ended, python_config

PLAYS = Marked(Path(__file__).with_name("plays.py"))
NATIVE = Marked(FOLDER / "native.cu")


def playing(*words, **more):
    return python_config(PLAYS, *words, **more)


def program_of(dap):
    return psutil.Process(dap.named("process")[-1]["systemProcessId"])


@pytest.mark.parametrize("name", [each for each in CASES if (LOGS / f"{each}.log").exists()])
async def test_case(dap, name):
    case = CASES[name]
    await start(dap, playing(name), case.check)
    await expect_findings(dap, case)
    said = dap.output("console").split("Not counted: ")[1:]
    assert [
        each[: len(start)] for each, start in zip(said, case.doubts, strict=True)
    ] == case.doubts
    assert "compute-sanitizer says" not in dap.output("console")


async def test_the_sentence_and_the_threads(dap):
    await dap.start(playing("native_race", checks=["race"]))
    await dap.halt()
    write, read = (each["focus"]["thread"] for each in dap.stop["related"])
    assert write[:2] == read[1::-1]
    assert dap.stop["text"] == (
        f"In block 0, thread {write[0]} writes `tile` at native.cu:{NATIVE.transpose_write} and "
        f"thread (0,{read[1]}) reads the same place at native.cu:{NATIVE.transpose_read}, with no "
        "barrier between them. It needs __syncthreads()."
    )
    assert [each["name"] for each in await dap.threads()] == [
        f"transpose: block 0 thread 0,{read[1]} (reads)",
        f"transpose: block 0 thread {write[0]} (writes)",
    ]
    info = await dap.request("exceptionInfo", {"threadId": dap.thread})
    assert (info["exceptionId"], info["description"]) == ("race", dap.stop["text"])


async def test_the_program_waits_at_a_finding_and_nothing_else_pretends_to_work(dap):
    await start(
        dap, playing("native_race", "wait"), "race", breakpoints={PLAYS.path: [PLAYS.waits]}
    )
    await dap.halt()
    await eventually(lambda: program_of(dap).status() == psutil.STATUS_STOPPED)
    breakpoint = dap.named("breakpoint")[-1]["breakpoint"]
    assert (breakpoint["verified"], breakpoint["reason"]) == (False, "failed")
    (late,) = await dap.set_breakpoints(NATIVE.path, NATIVE.twice)
    for text in (
        breakpoint["message"],
        late["message"],
        dap.output("console"),
        await dap.refused("next", {"threadId": dap.thread}),
        await dap.refused("evaluate", {"expression": "t", "context": "repl"}),
        await dap.refused("cuda/kernels"),
    ):
        assert "under compute-sanitizer, where there is no debugger" in text
    old = dap.top
    await dap.go()
    assert "stale" in await dap.refused("scopes", {"frameId": old["id"]})
    await dap.request("continue", {"threadId": dap.thread})
    assert "cannot be paused" in await dap.refused("pause", {"threadId": 1})
    await dap.console("typed")
    assert await dap.exit_code() == 0
    assert dap.output("stdout").split() == ["typed", "unwound"]


async def test_terminate_at_a_finding_lets_the_program_unwind(dap):
    await start(dap, playing("native_race", "wait"), "race")
    await dap.halt()
    await dap.request("continue", {"threadId": dap.thread})
    await dap.halt()
    await dap.request("terminate")
    assert await dap.exit_code() == 130


async def test_a_killed_adapter_leaves_no_held_program(adapter_env, tmp_path):
    async with Dap(adapter_env, tmp_path / "traffic.log") as dap:
        await start(dap, playing("native_race", "wait"), "race")
        await dap.halt()
        program = program_of(dap)
        dap.process.kill()
        await eventually(lambda: has_ended(program.pid))


async def test_a_restart_follows_the_boxes(dap):
    await start(dap, playing("native_race", "wait"), breakpoints={PLAYS.path: [PLAYS.waits]})
    assert await dap.halt() == PLAYS.waits
    await dap.request("setExceptionBreakpoints", {"filters": ["init", "race", "nan"]})
    await dap.request("restart")
    assert await dap.halt() == NATIVE.transpose_read
    assert "Not checked in this run: race, init, as the program must" in dap.output("console")
    assert "Not checked in this run: nan, init, as race needs a run" in dap.output("console")
    await dap.request("setExceptionBreakpoints", {"filters": []})
    await dap.request("restart")
    assert await dap.halt() == PLAYS.waits


async def test_a_box_that_is_cleared_shows_no_more_findings(dap):
    await start(dap, playing("native_race"), "race")
    await dap.halt()
    await dap.request("setExceptionBreakpoints", {"filters": []})
    assert await dap.finish() == 0


async def test_a_librarys_kernel_stops_only_without_just_my_code(dap):
    await start(dap, playing("training_race", justMyCode=False), "race")
    await dap.halt()
    assert dap.top["name"].startswith("cudnn_generated")
    assert "source" not in dap.top


@pytest.mark.parametrize(
    ("before", "batches", "is_doubted"),
    [
        (0, "", True),
        (1 << 19, "", False),
        (1 << 20, " batchCount=3 stridedBatchOffset=262144", True),
        (1 << 20, " batchCount=2 stridedBatchOffset=262144", False),
    ],
)
async def test_a_read_of_cublas_result_is_not_counted(dap, before, batches, is_doubted):
    """The sanitizer's false report is real. The line of cuBLAS's log is written here."""
    result = (
        f"D=0X{0x7F2BA2881C00 - before:X} Ddesc=[type=R_16BF rows=512 cols=512 ld=512{batches}]"
    )
    code = (
        "import os, stand_in\n"
        "with open(os.environ['CUBLASLT_LOG_FILE'].replace('%i', '1'), 'w') as log:\n"
        f"    print('[cublasLt][1][Trace][cublasLtMatmul] {result}', file=log)\n"
        "stand_in.play('init_after_cublas')"
    )
    await start(dap, {"code": code, "python": sys.executable, "cwd": str(LOGS.parent)}, "init")
    event = await dap.event("stopped", "exited")
    assert event["event"] == ("exited" if is_doubted else "stopped")
    assert ("as cuBLAS may have set it" in dap.output("console")) == is_doubted


async def test_a_program_with_no_lines_is_known_by_its_kernels(dap, build, tmp_path):
    program = build("nvcc", FOLDER / "native.cu", "-arch=sm_90")
    config = {"program": program, "cwd": str(tmp_path), "env": {"STAND_IN_PLAYS": "bare_race"}}
    await start(dap, config, "race")
    await dap.halt()
    assert "writes shared memory in transpose and" in dap.stop["text"]
    assert "build with -lineinfo" in dap.stop["text"]
    assert await dap.finish() == 0


async def test_a_sanitizer_that_gives_up_is_no_clean_run(dap):
    await start(dap, playing("race_gave_up", "wait"), "race")
    await dap.event("terminated")
    assert "race cannot go on" in dap.output("important")
    assert "failed to handle a hardware exception" in dap.output("important")


@pytest.mark.parametrize("way", ["interleaved", "core"])
async def test_kernel_strings_get_names_and_lines_with_no_debugger(dap, way):
    # Through a shell, as a worker or a script would start it.
    words = ["-c", '"$@"; exit', "sh", sys.executable, str(PROGRAMS / "compiles.py"), way]
    await start(dap, {"program": "sh", "args": words, "cwd": str(dap.log.parent)}, "init")
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert dap.output("stdout").startswith("mine lines dapcuda1_")


@pytest.mark.parametrize("check", ["race", "init"])
async def test_only_init_takes_cupys_arrays_out_of_the_pool(dap, check):
    code = "import cupy; print(getattr(cupy.cuda.get_allocator(), '__self__', None))"
    await start(dap, {"code": code, "python": sys.executable}, check)
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert ("MemoryPool" in dap.output("stdout")) == (check == "race")


async def test_pytorch_is_known_to_the_agent(dap, torch_python):
    await start(dap, {"code": "import torch", "python": torch_python}, "init")
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert "not known to dap-cuda" not in dap.output("console")


async def test_an_attached_program_is_said_to_be_unchecked(dap, running):
    program = running(sys.executable, "-c", "print(flush=True); import time; time.sleep(60)")
    await dap.start({"processId": program.pid, "checks": ["race"]})
    await dap.stopped()
    assert "Not checked in this run: race, as compute-sanitizer needs" in dap.output("console")
