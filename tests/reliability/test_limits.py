"""Floods in either direction, and a client that stops reading."""

import asyncio
import contextlib
import re

import pytest

from dap_cuda.editor.throttle import BURST_CHARACTERS
from dap_cuda.errors import UserError
from dap_cuda.server.connection import MAX_QUEUED
from tests.support import HOST, command_line, eventually, has_ended

END = "the end\n"


def peak_megabytes(dap):
    with open(f"/proc/{dap.process.pid}/status") as status:
        return int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) >> 10


@contextlib.contextmanager
def not_reading(dap):
    transport = dap.process.stdout._transport
    transport.pause_reading()
    try:
        yield
    finally:
        transport.resume_reading()


async def at_flood(dap, host, megabytes, **more):
    config = {"program": host, "args": ["floods", str(megabytes)], "logFile": "", **more}
    await dap.start(config, {HOST.path: [HOST.main, HOST.flooded]})
    await dap.halt()
    return dap.named("process")[0]["systemProcessId"]


async def test_100_megabytes_are_cut_to_their_start_and_end_and_counted(dap, host):
    await at_flood(dap, host, 100)
    before = peak_megabytes(dap)
    assert await dap.go() == HOST.flooded
    assert dap.output("stdout").endswith(END)
    shown, counts = dap.output("stdout"), re.findall(r"\[([\d,]+) char", dap.output("console"))
    assert BURST_CHARACTERS <= len(shown) < 50_000_000
    assert len(shown) + sum(int(each.replace(",", "")) for each in counts) == 10**8 + len(END)
    assert peak_megabytes(dap) - before < 20


async def test_endless_flood_can_be_paused(dap, host):
    await at_flood(dap, host, 10**6)
    await dap.request("continue", {"threadId": dap.thread})
    await eventually(lambda: '"limitOutput"' in dap.output("console"))
    await dap.request("pause", {"threadId": dap.thread})
    await dap.halt()
    assert "floods" in [each["name"] for each in dap.stack]


async def test_flood_arrives_whole_if_asked_for(dap, host):
    await at_flood(dap, host, 20, limitOutput=False)
    await dap.go()
    assert await dap.finish() == 0
    assert len(dap.output("stdout")) == 20_000_000 + len(END)


def test_headless_run_leaves_nothing_out(adapter_env, host):
    done = command_line(adapter_env, "run", "--", host, "floods", 20)
    assert done.stdout.startswith(("x" * 999 + "\n") * 20_000 + END)


@pytest.mark.parametrize("is_limited", [True, False])
@pytest.mark.parametrize("ending", ["disconnect", "signal"])
async def test_client_that_stops_reading_can_still_end_it(dap, host, is_limited, ending):
    program = await at_flood(dap, host, 10**6, limitOutput=is_limited)
    before = peak_megabytes(dap)
    await dap.request("continue", {"threadId": dap.thread})
    with not_reading(dap):
        await asyncio.sleep(3)
        assert peak_megabytes(dap) - before < 30
        if ending == "signal":
            dap.process.terminate()
        else:
            dap.send("disconnect")
            dap.requests.pop()  # Its answer is behind what is never read.
        await eventually(lambda: has_ended(program) and has_ended(dap.process.pid), 10)
    with pytest.raises(UserError, match="The adapter ended"):
        await dap.event("none")


async def test_requests_past_the_limit_are_refused_and_the_rest_answered(dap, host):
    await dap.start({"program": host, "logFile": ""}, {HOST.path: [HOST.loop]})
    await dap.halt()
    debugger = dap.debugger()
    debugger.suspend()
    sent = [dap.send("evaluate", {"expression": "i"})]
    sent += [dap.send("loadedSources") for _ in range(MAX_QUEUED + 10)]
    assert "requests are waiting" in (await sent[-1])["message"]
    await dap.request("pause", {"threadId": dap.thread})
    debugger.resume()
    answers = await asyncio.gather(*sent)
    assert sum(each["success"] for each in answers) in (MAX_QUEUED, MAX_QUEUED + 1)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


async def test_nesting(dap):
    assert await dap.request("threads", {"extra": nested(50)}) == {"threads": []}
    assert "64 levels" in await dap.refused("threads", {"extra": nested(200)})
    body = b'{"seq": 9, "arguments": ' + b"[" * 1_000_000
    dap.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    await dap.request("threads")
    assert "64 levels" in dap.output("console")


async def test_size_of_an_expression(dap, host):
    await dap.start({"program": host}, {HOST.path: [HOST.loop]})
    await dap.halt()
    assert await dap.value("1+" * 8000 + "1") == "8001"
    for context in ("watch", "hover", "repl"):
        for text, limit in [('"\\' * 500_000, "16,384"), ("big" + "[0]" * 5000, "32 subscripts")]:
            assert limit in await dap.refused("evaluate", {"expression": text, "context": context})
    wish = {"line": HOST.square, "condition": "1+" * 9000}
    arguments = {"source": {"path": HOST.path}, "breakpoints": [wish]}
    assert "16384" in await dap.refused("setBreakpoints", arguments)
