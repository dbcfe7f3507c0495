"""With the debugger off, it is a kernel like ipykernel's own."""

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import zmq
from ipykernel.compiler import get_tmp_hash_seed, murmur2_x86
from jupyter_client.session import Session

from dap_cuda.agent.notebook import as_python
from dap_cuda.notebook.cells import murmur2
from tests.notebooks.notebook import SECONDS, plain
from tests.support import TAG, command_line, eventually, has_ended, is_free, tagged_processes

WIDGET = """import ipywidgets
slider = ipywidgets.IntSlider(3)
slider.observe(lambda change: print("moved to", change.new), "value")
slider
"""
FORKS = """import multiprocessing, os
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
os.system("echo from a shell")
"""
IS_NOTEBOOK = """config = get_ipython().config
print("ipykernel_launcher" in sys.argv[0], "connection_file" in config["IPKernelApp"])
"""


def listening(process):
    connections = process.net_connections("inet")
    return {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN}


@pytest.mark.parametrize("code", ["", "a", "ab", "abc", "abcd", "print('é ∑ 🐍')\n" * 9])
def test_a_cell_has_the_name_that_ipykernel_gives_it(code):
    assert murmur2(code.encode()) == murmur2_x86(code, get_tmp_hash_seed())


async def test_cells_run_as_in_ipykernel(start_kernel, jupyter_env, tmp_path):
    # They must not take the place of what the kernel or the debugger imports.
    for name in ("json", "random", "dap_cuda"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "own.py").write_text("value = 5")
    async with start_kernel() as kernel:
        facts = "import os, own, sys; print(os.getpid(), os.getcwd(), own.value, sys.gettrace())"
        assert await kernel.run(facts) == f"{kernel.pid} {tmp_path} 5 None\n"
        assert is_free(kernel.pid)
        assert not psutil.Process(kernel.pid).children()
        info = json.loads(
            await kernel.run("import ipykernel; print(ipykernel.get_connection_info())")
        )
        assert info["shell_port"] == kernel.manager.shell_port
        assert await kernel.run("\n%%capture\nprint(1)") == ""
        failed = await kernel.start("\n\n1 / 0").end()
        assert "In[4], line 3" in plain("".join(failed["traceback"]))
        for code, line in [("\n\n  x = 1\n  1 / 0", 4), ("!echo a \\\n b\n1 / 0", 3)]:
            failed = await kernel.start(code).end()
            assert f"], line {line}\n" in plain("\n".join(failed["traceback"]))
        assert await kernel.run("\nIn [1]: x = 2\n   ...: print(x)") == "2\n"
        await kernel.run("\npwd")
        assert await kernel.run(IS_NOTEBOOK) == "True True\n"
        # systemd's cleaner of old files passes over a folder that it cannot lock.
        (folder,) = Path(jupyter_env["TMPDIR"]).glob("dap-cuda-*")
        lock = os.open(folder, os.O_RDONLY)
        with pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(lock)
        for name in ("json", "random"):
            (tmp_path / f"{name}.py").unlink()

        cell = kernel.start("print(input('Name? ') * 2)")
        assert (await kernel.client.get_stdin_msg(SECONDS))["content"]["prompt"] == "Name? "
        kernel.client.input("ab")
        await cell.printed("abab")
        await (cell := kernel.start(FORKS)).printed("from a shell")
        await cell.printed("[1, 2]")

        await (cell := kernel.start(WIDGET)).end()
        view = cell.of("execute_result")[0]["data"]["application/vnd.jupyter.widget-view+json"]
        update = {"method": "update", "state": {"value": 8}, "buffer_paths": []}
        moved = kernel.send("shell", "comm_msg", {"comm_id": view["model_id"], "data": update})
        await moved.printed("moved to 8")
        await (cell := kernel.start("import matplotlib.pyplot as plt; plt.plot([1, 2]);")).end()
        assert cell.of("display_data")[0]["data"]["image/png"].startswith("iVBOR")

        cell = kernel.start(
            "import subprocess; subprocess.run('echo asleep; sleep 1000', shell=True)"
        )
        await cell.printed("asleep")
        await kernel.manager.interrupt_kernel()
        assert (await cell.end())["ename"] == "KeyboardInterrupt"

        # ipykernel has one port of its own, for the output of forked children.
        own = listening(psutil.Process(kernel.pid))
        await kernel.debug()
        ports = set().union(*map(listening, tagged_processes(jupyter_env[TAG])))
        assert len(own) == 1
        assert ports - own == set(kernel.manager.ports)

        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.connect(f"tcp://{kernel.manager.ip}:{kernel.manager.control_port}")
            Session(key=b"another key").send(socket, "debug_request", {"command": "disconnect"})
            socket.send(b"no message at all")
            kernel.client.session.send(socket, "debug_request", {"command": "debugInfo"})
            assert socket.poll(SECONDS * 1000)
            assert kernel.client.session.recv(socket)[1]["content"]["body"]["isStarted"]

        process = kernel.manager.provisioner.process
        await kernel.run("import atexit, pathlib; atexit.register(pathlib.Path('ended').touch)")
        kernel.manager.shutdown_wait_time = 2 * SECONDS
        await kernel.manager.shutdown_kernel()
        assert (process.returncode, (tmp_path / "ended").exists()) == (0, True)


async def test_it_serves_other_transports_and_ends_with_its_proxy(
    start_kernel, jupyter_env, tmp_path, monkeypatch
):
    # As nbconvert names it.
    monkeypatch.chdir(tmp_path)
    async with start_kernel(transport="ipc", ip="kernel-ipc") as kernel:
        await kernel.run("number = 6")
        assert (await kernel.run("%%cuda_check launch\nprint(number * 7)")).count("42\n") == 1
        tagged = tagged_processes(jupyter_env[TAG])
        (proxy,) = (each for each in tagged if "dap_cuda.cli.kernel_proxy" in each.cmdline())
        proxy.kill()
        await eventually(lambda: has_ended(kernel.pid), SECONDS)


def test_install_registers_the_kernel_or_says_why_not(adapter_env, tmp_path):
    def install(*options):
        env = adapter_env | {"JUPYTER_DATA_DIR": str(tmp_path / "data")}
        done = command_line(env, "kernel", "install", *options)
        return done.stderr, done.returncode

    assert install()[1] == 0
    spec = json.loads((tmp_path / "data/kernels/dap-cuda/kernel.json").read_text())
    assert (spec["argv"][0], spec["metadata"]["debugger"]) == (sys.executable, True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "file").touch()
    for options, words in [
        (["--python", tmp_path / "bare/bin/python"], "-m pip install -U ipykernel"),
        (["--python", tmp_path / "missing"], "There is no interpreter"),
        (["--prefix", tmp_path / "file"], "Cannot write"),
    ]:
        text, status = install(*map(str, options))
        assert (words in text, status) == (True, 2), text


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("%%time\nif x:\n  !echo it's\ny = !ls\nx?", [1, 3, 4, 5]),
        ('a = (1\n% 2)\nb = """\n!ok\n"""\n%pwd', [6]),
        ("!pip install \\\n  a \\\n  b\nx = 1\n%pwd \\", [1, 5]),
        ("def f(:\n%pwd", []),
    ],
)
def test_a_cells_file_has_its_magics_as_comments(code, expected):
    lines = as_python(code).split("\n")
    assert len(lines) == code.count("\n") + 1
    assert [at for at, line in enumerate(lines, 1) if "pass  # " in line] == expected
