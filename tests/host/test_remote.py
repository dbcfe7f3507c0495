"""Real cuda-gdbserver: on stdio, through a real sshd, and on a port."""

import asyncio
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from dap_cuda.client.client import RequestFailed
from tests.host.remote import private_network, require, ssh_server
from tests.support import (
    HOST,
    PROGRAMS,
    TAG,
    Dap,
    Marked,
    eventually,
    has_ended,
    is_free,
    no_run_folder,
    on_stdio,
    reported,
    server_path,
    tagged_processes,
)

COMPILES = Marked("compiles.py")
PORT = 2345
OLD_SERVER = "DAP_CUDA_OLD_SERVER"


@pytest.fixture
def sshd(adapter_env, tmp_path):
    with ssh_server(tmp_path, adapter_env) as made:
        yield made


@pytest.fixture
def ssh(sshd):
    return sshd[1]


@pytest.fixture
def network():
    with private_network() as prefix:
        yield prefix


@pytest.fixture
async def networked(adapter_env, tmp_path, network):
    client = Dap(adapter_env, tmp_path / "traffic.log")
    client.command[:0] = network
    async with client:
        yield client
    client.check_transcript()


@pytest.fixture
def listening(network, running):
    def start(*arguments):
        server = running(*network, server_path(), "--once", *arguments, stderr=subprocess.STDOUT)
        line = server.first_line
        while "Listening" not in line:
            line = server.stdout.readline()
            assert line
        return server

    return start


async def walk_the_loop(dap, config):
    await dap.start(config, {HOST.path: [{"line": HOST.loop, "condition": "i == 3"}]})
    assert await dap.halt() == HOST.loop
    assert dap.top["source"]["path"] == HOST.path
    assert await dap.values(dap.top) == {"i": "3", "total": "5"}
    assert await dap.go("stepIn") == HOST.square
    assert await dap.go("stepOut") == HOST.loop
    assert await dap.finish() == 0
    assert not dap.output("console", "important")


@pytest.mark.parametrize("request_kind", ["launch", "attach"])
async def test_server_that_starts_the_program(dap, host, request_kind):
    await walk_the_loop(dap, {"request": request_kind, "target": on_stdio("-", host)})
    assert dap.output("stdout") == "total 285\n"


async def test_launch_over_ssh(dap, host, ssh):
    await walk_the_loop(dap, {"program": host, **ssh})
    assert dap.output("stdout") == "total 285\n"


async def test_server_on_a_port(networked, host, listening):
    server = listening(f":{PORT}", host)
    await walk_the_loop(
        networked, {"request": "attach", "target": {"host": "localhost", "port": PORT}}
    )
    assert "total 285" in server.stdout.read()


async def test_arguments_and_environment_arrive_as_text(dap, ssh, tmp_path):
    folder = tmp_path / "a b'$c"
    folder.mkdir()
    script = folder / "show it.py"
    script.write_text("import os, sys\nprint(ascii([*sys.argv[1:], os.getcwd(), os.environ['V']]))")
    arguments = ["a b", "", "$(id) `id`; *", 'it\'s "q" \\', "two\nlines", "é~", "#{a,b}\t!"]
    config = {"program": str(script), "python": sys.executable, "args": arguments}
    await dap.start(config | ssh | {"env": {"V": "$HOME 'x'\n"}})
    assert await dap.exit_code() == 0
    assert dap.output("stdout") == ascii([*arguments, str(folder), "$HOME 'x'\n"]) + "\n"


async def test_environment_of_a_program_that_the_server_starts(dap, host):
    config = {"target": on_stdio("-", host), "env": {"V": 'a "b"'}, "stopOnEntry": True}
    await dap.start(config)
    assert await dap.halt() == HOST.main
    assert (await dap.console('(char*)getenv("V")')).endswith(r'"a \"b\""')
    assert (await dap.console('(char*)getenv("PYTHONUNBUFFERED")')).endswith('"1"')


async def test_forked_children_inherit_no_breakpoints(dap, host):
    await dap.start({"target": on_stdio("-", host, "forks")}, {HOST.path: [HOST.fork, HOST.square]})
    assert await dap.halt() == HOST.fork
    assert await dap.go("next") == HOST.reap
    await dap.set_breakpoints(HOST.path, HOST.square)
    assert await dap.go() == HOST.square
    assert await dap.value("failures", dap.stack[1]) == "0"
    assert await dap.finish() == 0


async def test_source_map_and_sysroot(dap, ssh, tmp_path):
    there, here = tmp_path / "there", tmp_path / "here"
    for folder in (there, here):
        folder.mkdir()
        shutil.copy(HOST.path, folder)
    subprocess.run(
        ["cc", "-g", "-pthread", "host.c", "-o", "program", "-ldl"], cwd=there, check=True
    )
    config = {
        "program": str(here / "program"),
        "sourceMap": {str(there): str(here)},
        "sysroot": "/",
    }
    await dap.start(config | ssh, {str(here / "host.c"): [HOST.square]})
    assert await dap.halt() == HOST.square
    assert dap.top["source"]["path"] == str(here / "host.c")
    libraries = await dap.console("-exec info sharedlibrary")
    assert "libc.so" in libraries
    assert "target:" not in libraries


async def test_kernel_string_is_mapped_to_the_file_here(dap, ssh, tmp_path):
    shutil.copy(COMPILES.path, tmp_path)
    config = {"program": COMPILES.path, "python": sys.executable, "args": ["interleaved"]}
    config |= {"sourceMap": {str(tmp_path): str(PROGRAMS)}, "sysroot": "/"}
    await dap.start(config | ssh, {COMPILES.path: [COMPILES.mine]})
    assert await dap.exit_code() == 0
    assert "mine full dapcuda1_" in dap.output("stdout")
    assert "library's lines" in dap.output("stdout")
    assert "The string was compiled" in dap.output("console")


async def test_attach_over_ssh_and_detach(dap, host, running, ssh):
    process = running(host, "spin")
    await dap.start({"processId": process.pid, **ssh}, {HOST.path: [HOST.spin]})
    await dap.halt()
    assert await dap.go() == HOST.spin
    await dap.set_breakpoints(HOST.path, {"line": HOST.spin, "condition": "turns < 0"})
    await dap.request("continue", {"threadId": 1})
    await dap.request("disconnect")
    await asyncio.sleep(0.2)
    assert is_free(process.pid)


@pytest.mark.parametrize("ending", ["disconnect", "death"])
async def test_launched_program_and_its_children_are_ended(
    adapter_env, tmp_path, host, ssh, ending
):
    async with Dap(adapter_env, tmp_path / "log") as dap:
        await dap.start({"program": host, "args": ["family"], **ssh})
        await dap.printed("spinning")
        program = psutil.Process(dap.named("process")[0]["systemProcessId"])
        pids = [program.pid, *(each.pid for each in program.children())]
        assert len(pids) == 2
        if ending == "death":
            dap.process.kill()
            await dap.process.wait()
    await eventually(lambda: all(map(has_ended, pids)))
    await eventually(lambda: no_run_folder(adapter_env))


@pytest.mark.parametrize("delay", [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5])
async def test_disconnect_in_the_middle_of_connecting(dap, host, delay):
    env = {f"V{number}": "x" for number in range(2000)}
    await dap.request("initialize")
    launch = dap.send("launch", {"program": host, "env": env, "target": on_stdio("--multi", "-")})
    await asyncio.sleep(delay)
    await dap.request("disconnect")
    assert launch.done()


async def begin_a_long_step(dap, config):
    await dap.start(config | {"remoteTimeout": 3}, {HOST.path: [HOST.nap]})
    assert await dap.halt() == HOST.nap
    await dap.request("next", {"threadId": dap.thread})
    await asyncio.sleep(0.5)
    return dap.named("process")[0]["systemProcessId"]


async def assert_link_is_reported_lost(dap, how):
    await dap.event("terminated")
    assert dap.output("important").count("is lost") == 1
    assert how in dap.output("important")
    assert not dap.named("exited")
    assert "has ended" in await dap.refused("next", {"threadId": 1})


async def test_ssh_is_cut_mid_step(dap, host, ssh):
    pid = await begin_a_long_step(dap, {"program": host, "args": ["naps"], **ssh})
    for client in dap.started("box"):
        client.kill()
    await assert_link_is_reported_lost(dap, "through box")
    await eventually(lambda: has_ended(pid))


async def test_ssh_host_goes_silent_mid_step(dap, host, sshd):
    pid = await begin_a_long_step(dap, {"program": host, "args": ["naps"], **sshd[1]})
    family = psutil.Process(sshd[0].pid).children(recursive=True)
    sessions = [each for each in family if each.name().startswith("sshd")]
    for each in sessions:
        each.suspend()
    try:
        await assert_link_is_reported_lost(dap, "through box")
    finally:
        for each in sessions:
            each.resume()
    await eventually(lambda: has_ended(pid))


async def test_network_goes_down_mid_step(networked, network, host, listening):
    listening(f":{PORT}", host, "naps")
    await begin_a_long_step(networked, {"target": {"port": PORT}})
    subprocess.run([*network, require("ip"), "link", "set", "lo", "down"], check=True)
    await assert_link_is_reported_lost(networked, "for 3 s")


async def test_frozen_server_cannot_hang_a_request(dap, host):
    await dap.start({"target": on_stdio("-", host), "remoteTimeout": 2}, {HOST.path: [HOST.loop]})
    await dap.halt()
    (server,) = dap.started("--once")
    server.suspend()
    await dap.refused("evaluate", {"expression": "big[5000]"})
    await assert_link_is_reported_lost(dap, "for 2 s")


@pytest.mark.parametrize("state", ["running", "stopped"])
async def test_attached_process_outlives_a_cut_link(dap, host, running, ssh, state):
    process = running(host, "spin")
    await dap.start({"processId": process.pid, "stopOnAttach": state == "stopped", **ssh})
    await (dap.halt() if state == "stopped" else asyncio.sleep(0.3))
    for client in dap.started("box"):
        client.kill()
    await assert_link_is_reported_lost(dap, "may be left")
    await eventually(lambda: is_free(process.pid))
    await eventually(lambda: len(tagged_processes(dap._env[TAG])) == 2)
    assert is_free(process.pid)


async def test_failures_name_their_cause(dap, host, ssh, running):
    spinning = running(host, "spin")
    no_key = [*ssh["sshArgs"], "-oPubkeyAuthentication=no"]
    for kind, config, causes in [
        ("launch", ssh | {"program": "/no/such"}, ["did not start", "No such file"]),
        ("launch", ssh | {"program": host, "cwd": "/no/such"}, ["did not start", "/no/such"]),
        ("launch", ssh | {"program": host, "serverPath": "/no/such"}, ["/no/such was not found"]),
        ("launch", ssh | {"program": host, "sshArgs": no_key}, ["Permission denied", "no prompt"]),
        ("attach", ssh | {"processId": 4194303}, ["Cannot attach to process 4194303", "No such"]),
        ("attach", ssh, ['"processId" must be a number']),
        ("attach", {"target": on_stdio("--multi", "-")}, ["has no process"]),
        ("attach", {"target": on_stdio("--attach", "-", spinning.pid), "processId": 1}, ["not 1"]),
        ("attach", {"target": {"command": "no-such-tool x"}}, ["Cannot run no-such-tool"]),
        ("attach", {"target": {"command": ["sh", "-c", "echo no pod >&2"]}}, ["no pod"]),
        ("attach", {"target": {"command": ["cat"]}, "remoteTimeout": 1}, ["within 1 s"]),
        ("attach", {"target": {"command": ["yes"]}}, ["could not be made"]),
    ]:
        refusal = await dap.refused(kind, config)
        assert all(each in refusal for each in causes), refusal
    assert is_free(spinning.pid)
    assert not dap.output("important")


async def test_port_that_is_closed_or_dead(networked, network):
    assert "Connection refused" in await networked.refused("attach", {"target": {"port": PORT}})
    # An address on a wire that leads nowhere.
    ip = [*network, require("ip")]
    for words in (
        "link add here type veth peer name there",
        "address add 192.0.2.1/24 dev here",
        "link set here up",
        "link set there up",
    ):
        subprocess.run([*ip, *words.split()], check=True)
    config = {"target": {"host": "192.0.2.2", "port": PORT}, "remoteTimeout": 1}
    assert "did not answer within 1 s" in await networked.refused("attach", config)


@pytest.mark.skipif(OLD_SERVER not in os.environ, reason=f"needs a 12.9 server in {OLD_SERVER}")
async def test_server_of_another_version(dap, host):
    target = {"command": [os.environ[OLD_SERVER], "--once", "-", host]}
    with pytest.raises(RequestFailed, match=r"version 12\.9 there.*--gdb-version 12\.9"):
        await dap.start({"target": target})


def test_headless_attach_to_a_port(adapter_env, network, host, running, listening):
    process = running(*network, host, "spin")
    listening("--attach", f":{PORT}", process.pid)
    wish = f"{HOST.path}:{HOST.spin}"
    arguments = ["--remote", f"localhost:{PORT}", "--break", wish, "--print", "keep_going"]
    status, report = reported(adapter_env, "attach", *arguments, prefix=network)
    assert (status, report["outcome"], report["exitCode"]) == (0, "detached", None)
    (stop,) = report["stops"]
    assert stop["frames"][0] == {"name": "spin", "path": HOST.path, "line": HOST.spin}
    assert stop["prints"] == [{"expression": "keep_going", "value": "1", "error": None}]
    assert is_free(process.pid)
