"""`dap-cuda serve`."""

import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile

import pytest

from tests.support import HOST, Dap, command_line, eventually, has_ended

NOBODY = 65534
# Joins a client's pipes to a socket.
BRIDGE = """
import ast, os, select, socket, sys
address = ast.literal_eval(sys.argv[1])
link = socket.create_connection(address) if isinstance(address, tuple) else socket.socket(1)
if isinstance(address, str):
    link.connect(address)
while data := os.read(source := select.select([0, link.fileno()], [], [])[0][0], 1 << 16):
    link.sendall(data) if source == 0 else (sys.stdout.buffer.write(data), sys.stdout.flush())
"""
INITIALIZE = b'{"seq":1,"type":"request","command":"initialize"}'


@pytest.fixture
def serve(running, tmp_path):
    def start(kind, *more):
        place = ["--socket", tmp_path / "dap.socket"] if kind == "socket" else ["--port", "0"]
        command = [sys.executable, "-m", "dap_cuda", "serve", *place, *more]
        server = running(*command, stderr=subprocess.PIPE)
        name = server.first_line.removeprefix("Listening on ").strip()
        host, _, port = name.rpartition(":")
        server.address = name if kind == "socket" else (host.strip("[]"), int(port))
        return server

    return start


def client_of(server, env, log):
    client = Dap(env, log)
    client.command = [sys.executable, "-c", BRIDGE, repr(server.address)]
    return client


def answer_to(address, data, user=None):
    """What comes back, to a connection that this user makes."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            if user is not None:
                os.setuid(user)
            link = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
            link.settimeout(5)
            link.connect(address)
            link.sendall(data)
            os.write(writing, link.recv(4096) or b"closed")
        except OSError as error:
            os.write(writing, type(error).__name__.encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading, "rb") as answer:
        return answer.read()


def framed(body, header=b""):
    return header + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


@pytest.mark.parametrize("kind", ["socket", "port"])
async def test_clients_come_and_go_independently(serve, adapter_env, host, tmp_path, kind):
    server = serve(kind)
    async with client_of(server, adapter_env, tmp_path / "stays.log") as stays:
        await stays.start({"program": host}, {HOST.path: [HOST.loop_done]})
        assert await stays.halt() == HOST.loop_done
        async with client_of(server, adapter_env, tmp_path / "dies.log") as dies:
            await dies.start({"program": host, "args": ["spin"]}, {HOST.path: [HOST.spin]})
            assert await dies.halt() == HOST.spin
            dies.process.kill()
            await dies.process.wait()
        await eventually(lambda: has_ended(dies.named("process")[0]["systemProcessId"]))
        assert await stays.value("total") == "285"
        assert await stays.finish() == 0
    stays.check_transcript()
    async with client_of(server, adapter_env, tmp_path / "last.log") as last:
        await last.start({"program": host, "args": ["spin"]})
        await last.printed("spinning")
        server.send_signal(signal.SIGTERM)
        await last.process.wait()
    assert server.wait(10) == 0
    assert server.stderr.read() == ""
    assert not (tmp_path / "dap.socket").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to connect as another user")
@pytest.mark.parametrize("kind", ["socket", "port"])
def test_another_user_is_turned_away(serve, kind):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = os.path.join(folder, "open.socket")
        server = serve(kind, *(["--socket", path] if kind == "socket" else []))
        if kind == "socket":
            assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
            assert answer_to(path, framed(INITIALIZE), NOBODY) == b"PermissionError"
            # The file's mode is not the only guard.
            os.chmod(path, 0o777)
        refusals = (b"closed", b"ConnectionResetError", b"BrokenPipeError")
        assert answer_to(server.address, framed(INITIALIZE), NOBODY) in refusals
        assert server.stderr.readline() == f"dap-cuda: Turned away user {NOBODY}.\n"
        assert b"supportsCancelRequest" in answer_to(server.address, framed(INITIALIZE))


def test_a_web_page_cannot_send_requests(serve):
    posted = framed(INITIALIZE, b"POST / HTTP/1.1\r\nHost: localhost\r\n")
    assert b'"response"' not in answer_to(serve("port").address, posted)


@pytest.mark.parametrize(
    "place", [["--port", "0.0.0.0:4711"], ["--port", ":4711"], ["--port", "4711", "--host", "::"]]
)
def test_other_addresses_are_refused(adapter_env, place):
    done = command_line(adapter_env, "serve", *place)
    assert done.returncode == 2
    assert "ssh -L 4711:127.0.0.1:4711" in done.stderr


def test_only_a_dead_socket_is_replaced(serve, adapter_env, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert (
        "not a socket" in command_line(adapter_env, "serve", "--socket", tmp_path / "notes").stderr
    )
    assert (tmp_path / "notes").read_text() == "mine"
    first = serve("socket")
    assert (
        "already listening" in command_line(adapter_env, "serve", "--socket", first.address).stderr
    )
    first.kill()
    first.wait()
    assert b"supportsCancelRequest" in answer_to(serve("socket").address, framed(INITIALIZE))
    taken = serve("port").address[1]
    assert "already in use" in command_line(adapter_env, "serve", "--port", taken).stderr
