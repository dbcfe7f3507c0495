"""The recorder and the player themselves, on a host program."""

import contextlib
import lzma
import os
import re
import shutil
import sys

import pytest

from dap_cuda.errors import UserError
from tests.replay import recording
from tests.replay.plugin import adapter_command
from tests.support import HOST, ROOT, Dap, Marked, python_config


async def visit(dap, host, expressions=("i", "total"), line=HOST.loop):
    await dap.start({"program": host}, {HOST.path: [line]})
    await dap.halt()
    await dap.go()
    values = {each: await dap.value(each) for each in expressions}
    await dap.go("next")
    await dap.set_breakpoints(HOST.path)
    return values, dap.places(), await dap.finish(), dap.output("stdout")


@pytest.fixture
def run(adapter_env, tmp_path, host):
    async def run(mode, **changes):
        dap = Dap(adapter_env, tmp_path / f"{mode}.log")
        dap.command = adapter_command(mode, tmp_path / "recording", tmp_path)
        async with dap:
            with contextlib.suppress(UserError):
                return await visit(dap, host, **changes)

    return run


async def test_a_replay_gives_the_same_and_refuses_what_was_not_recorded(run, tmp_path):
    problem = (tmp_path / "replay.txt").read_text
    recorded = await run("record")
    assert recorded[0]["i"] == "1"
    assert (await run("replay"), problem()) == (recorded, "")
    assert (await run("replay", expressions=("total", "i")), problem()) == (recorded, "")
    assert await run("replay", expressions=("i", "argc")) is None
    assert "argc" in problem()
    assert await run("replay", line=HOST.main) is None
    assert "-break-insert" in problem()


async def test_a_python_program_replays_with_another_interpreter(adapter_env, tmp_path, build):
    script = Marked("asks_and_calls.py")
    library = shutil.copy(build("cc", "host.c", "-g", "-O0", "-shared", "-fPIC"), tmp_path / "c.so")
    pythons = {"record": os.environ.get("DAP_CUDA_OTHER_PYTHON", sys.executable)}
    seen = []
    for mode in ("record", "replay"):
        dap = Dap(adapter_env, tmp_path / f"{mode}.log")
        dap.command = adapter_command(mode, tmp_path / "recording", tmp_path)
        config = python_config(script, str(library), debugPython=False)
        async with dap:
            config["python"] = pythons.get(mode, sys.executable)
            await dap.start(config, {HOST.path: [HOST.square]})
            await dap.halt()
            places = dap.places()
            seen.append(
                (places, await dap.value("value"), await dap.finish(), dap.output("stdout"))
            )
    assert (tmp_path / "replay.txt").read_text() == ""
    assert seen[0] == seen[1]
    assert seen[0][1:] == ("7", 0, "full True\n49\n")
    assert ("work", script.calls) in places
    text = lzma.decompress((tmp_path / "recording").read_bytes()).decode()
    assert str(ROOT) not in text
    assert str(ROOT).encode().hex() not in text


def test_recordings_hold_no_path_of_the_machine_that_made_them():
    files = list(recording.FOLDER.glob("*/*.xz"))
    folders = set()
    for each in files:
        text = lzma.decompress(each.read_bytes())
        folders |= set(re.findall(rb'[ "=]/([a-z]+)/[\w.]', text))
    assert len(files) >= 60
    # nvcc's own intermediate files are in /tmp.
    assert folders <= {b"usr", b"lib", b"proc", b"dev", b"bin", b"sys", b"etc", b"tmp"}
