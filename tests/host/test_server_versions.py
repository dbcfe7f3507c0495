"""Which cuda-gdbserver is used, and which is refused."""

import os
import socket

import pytest

from dap_cuda.errors import UserError
from dap_cuda.targets.remote.packets import Greeting
from tests.host.remote import ssh_server
from tests.support import server_path

OLD_SERVER = os.environ.get("DAP_CUDA_OLD_SERVER")
# The end of what each answers to qSupported, by gdbserver/server.cc.
HASHED = "no-resumed+;CUDAProtocolHash=0123456789abcdef"
NUMBERED = "no-resumed+;CUDAVersion=13.2.172"


async def greet(features, ours):
    link, server = socket.socketpair()
    with link, server:
        link.setblocking(False)
        server.sendall(b"+$%b#%02x" % (features.encode(), sum(features.encode()) % 256))
        await Greeting(link, 20).check_version(ours, "box")


@pytest.mark.parametrize(
    ("features", "ours"), [(HASHED, "13.4"), (HASHED, "13.10"), (NUMBERED, "13.2")]
)
async def test_a_server_that_may_match_is_left_to_cuda_gdb(features, ours):
    await greet(features, ours)


@pytest.mark.parametrize(
    ("features", "ours", "cause"),
    [
        (HASHED, "13.2", "13.2 here, but cuda-gdbserver is version 13.4 or later there"),
        (NUMBERED, "13.4", "13.4 here, but cuda-gdbserver is version 13.2 there"),
        ("no-resumed+", "13.4", "plain gdbserver"),
    ],
)
async def test_a_server_that_cannot_match_is_refused(features, ours, cause):
    with pytest.raises(UserError, match=cause):
        await greet(features, ours)


@pytest.mark.skipif(not OLD_SERVER, reason="needs a 12.9 server in DAP_CUDA_OLD_SERVER")
async def test_ssh_takes_the_server_that_matches_and_not_the_first(
    dap, host, adapter_env, tmp_path
):
    # The test's sshd has this folder for its $HOME.
    for folder, server in (("old", OLD_SERVER), (".local/share/dap-cuda/toolchain", server_path())):
        (tmp_path / folder / "bin").mkdir(parents=True)
        (tmp_path / folder / "bin" / "cuda-gdbserver").symlink_to(server)
    (tmp_path / ".bashrc").write_text(f'PATH="{tmp_path}/old/bin:$PATH"\n')
    with ssh_server(tmp_path, adapter_env) as (_, ssh):
        await dap.start(ssh | {"program": host, "stopOnEntry": True})
        await dap.halt()
        assert dap.top["name"] == "main"
        await dap.request("disconnect")
