"""Servers for the remote tests: sshd on loopback, and a network that reaches nothing else."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

from tests.support import TAG, server_path

_HOLD_WITH_LOOPBACK_UP = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
print("up")
sys.stdin.read()
"""


def require(tool):
    if found := shutil.which(tool, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {tool}")


@contextlib.contextmanager
def ssh_server(folder, env):
    """Yields the process, and the keys of a configuration that reaches it as `box`."""
    sshd = require("sshd")
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user_key.pub\nStrictModes no\nUsePAM yes\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"SetEnv {TAG}={env[TAG]} TMPDIR={env['TMPDIR']} HOME={folder}\n"
    )
    (folder / "known_hosts").write_text(
        f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}"
    )
    (folder / "ssh_config").write_text(
        f"Host box\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
        f"IdentityFile {folder}/user_key\nUserKnownHostsFile {folder}/known_hosts\n"
        # People's own settings, which must not get in the way.
        "RequestTTY force\nRemoteCommand tmux\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    process = subprocess.Popen(
        [sshd, "-D", "-f", folder / "sshd_config", "-E", folder / "sshd.log"]
    )
    try:
        while subprocess.run(["grep", "-qs", "listening", folder / "sshd.log"]).returncode:
            assert process.poll() is None, (folder / "sshd.log").read_text()
            time.sleep(0.02)
        arguments = ["-F", str(folder / "ssh_config")]
        yield process, {"ssh": "box", "sshArgs": arguments, "serverPath": server_path()}
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def private_network(beside=()):
    """Yields the words that run a command in it. cuda-gdbserver listens on every interface.

    With the words of another as `beside`, the two can be linked.
    """
    as_user = os.geteuid() != 0
    command = [
        *beside,
        require("unshare"),
        *["--user", "--map-root-user"] * (as_user and not beside),
        "--net",
        sys.executable,
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*command, "-uc", _HOLD_WITH_LOOPBACK_UP], stdin=pipe, stdout=pipe
    ) as holder:
        if not holder.stdout.readline():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(
                "cannot make a network namespace"
            )
        rights = ["--user", "--preserve-credentials"] * as_user
        yield ["nsenter", f"--target={holder.pid}", *rights, "--net"]
