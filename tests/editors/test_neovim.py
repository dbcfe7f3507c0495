"""The plug-in in a real Neovim. The tests named `nvim_dap` add the real nvim-dap."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.data.programs import FOLDER, STATE
from tests.dump.test_inspection import WRECK
from tests.editors.neovim import ADAPTER, neovim
from tests.host.test_workers import JOB, job_config
from tests.support import (
    DUMPS,
    GRID,
    HOST,
    ROOT,
    Dap,
    Marked,
    needs,
    needs_nvim_dap,
    python_config,
)

LANES = {"coreFile": str(DUMPS / "lanes.nvcudmp.xz"), "cwd": FOLDER}


@pytest.fixture
def nvim(adapter_env, tmp_path):
    with neovim(adapter_env, tmp_path) as editor:
        yield editor


@pytest.fixture
async def answers(dap):
    """What the adapter says about the `lanes` dump."""
    await dap.start(LANES)
    await dap.halt()
    ratio = {"expression": "ratio", "frameId": dap.stack[1]["id"]}
    return {
        "across": await dap.request("cuda/evaluateAcross", ratio),
        "map": (await dap.request("cuda/blockMap"))["map"],
        "focus": (await dap.request("cuda/focus"))["focus"],
    }


@pytest.fixture
def served(adapter_env):
    """The socket of a running `dap-cuda serve`."""
    path = f"{adapter_env['TMPDIR']}/adapter"
    command = [*ADAPTER, "serve", "--socket", path]
    with subprocess.Popen(command, env=adapter_env, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield path
        server.terminate()


def completed(nvim, text):
    return nvim.channel.funcs.getcompletion(text, "cmdline")


def show(nvim, table, body, focus):
    nvim.lua(
        """
        local name, body, focus = ...
        local page = require("dap-cuda.tables")[name](body, focus)
        require("dap-cuda.float").open("title", page, function(thread) _G.chosen = thread end)
        """,
        table,
        body,
        focus,
    )
    return nvim.lines()


def test_lane_table(answers, nvim):
    answers["across"]["values"][1]["value"] = "two\nlines %s"
    lines = show(nvim, "lanes", answers["across"], answers["focus"])
    assert lines[0].startswith("0…15.5 step 0.5; lane 3: nan")
    rows = [line.split() for line in lines[3:]]
    assert (rows[0], nvim.line()) == ([">", "0", "0,0,0", "0"], 4)
    assert (rows[1][2:], rows[3][-1]) == (["two", "lines", "%s"], "NaN")
    assert (rows[29][2:], rows[30][2:]) == (["14.5", "diverged"], ["<exited>"])
    nvim.keys("9j<CR>")
    assert (nvim.lua("return chosen"), nvim.filetype()) == ([2, 1, 0], "")


def test_block_table(answers, nvim):
    lines = show(nvim, "block", answers["map"], answers["focus"])
    assert lines[1] == "warp 0   >? ? ? ? ? ? ? ?  " + "? ? ? ? ? ? ? ?  " * 2 + "? ? ? ? ~ ~ . ~"
    assert lines[3] == "warp 2    # # # # # #"
    assert f"  28 in meet at state.cu:{STATE.meet}  threads (0,0,0)-(6,3,0)" in lines
    nvim.keys("f.<CR>")
    assert "no live thread" in nvim.said()
    nvim.keys("l<CR>")
    assert nvim.lua("return chosen") == [3, 4, 0]
    show(nvim, "block", answers["map"], answers["focus"])
    nvim.keys("q")
    assert len(nvim.channel.windows) == 1


@pytest.fixture
async def completions(dap):
    await dap.start(WRECK)
    await dap.halt()
    found = {}
    for lead in ("2*pair.w", "y[ran", ""):
        text = f"across {lead}"
        asked = {"text": text, "column": len(text) + 1, "frameId": dap.stack[1]["id"]}
        found[lead] = (await dap.request("completions", asked))["targets"]
    return found


def test_the_adapters_completions_keep_what_was_typed(completions, nvim):
    candidates = 'return require("dap-cuda.console").candidates(...)'
    found = [nvim.lua(candidates, lead, ["rank"], each) for lead, each in completions.items()]
    assert found == [["2*pair.weight"], ["y[rank"], ["rank"]]


def test_a_workers_debug_session_reaches_the_socket(served, nvim, adapter_env, tmp_path):
    # nvim-dap's `start_debugging` passes the parent, and takes only an executable or a server.
    child = nvim.lua(
        """
        local pipe, chosen = { type = "pipe", pipe = ... }, nil
        local adapter = require("dap-cuda.adapter").with_workers(pipe)
        adapter(function(each) chosen = each end, {}, { adapter = pipe })
        return chosen
        """,
        served,
    )

    async def debug_through_it():
        client = Dap(adapter_env, tmp_path / "traffic.log")
        client.command = [child["command"], *child["args"]]
        async with client:
            await client.start(WRECK)
            line = await client.halt()
        return line, client.process.returncode

    assert child["type"] == "executable"
    # pynvim has this thread's event loop.
    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, debug_through_it()).result() == (GRID.poke, 0)
    for path, expected in [(served, "OK .* takes connections"), (served + "x", "ERROR Nothing")]:
        nvim.lua('require("dap-cuda").setup({ socket = ... })', path)
        nvim.command("checkhealth dap-cuda")
        nvim.until(lambda wanted=expected: bool(re.search(wanted, "\n".join(nvim.lines()))), True)


def test_chosen_checks_are_added_to_a_launch(nvim):
    nvim.lua('require("dap-cuda").setup()')
    added_to = 'return require("dap-cuda.checks").added_to(...)'
    assert completed(nvim, "CudaChecks nan b") == ["bounds"]
    nvim.command("CudaChecks bounds nan")
    nvim.command("CudaChecks bonds")
    assert 'no check "bonds"' in nvim.said()
    config = nvim.lua(added_to, {"request": "launch", "checks": ["launch"]})
    assert config["checks"] == ["launch", "bounds", "nan"]
    nvim.command("CudaChecks!")
    assert nvim.lua(added_to, config)["checks"] == ["launch"]


def test_without_a_debugger_it_says_what_is_missing(nvim):
    nvim.lua('require("dap-cuda").setup()')
    assert "Install mfussenegger/nvim-dap" in nvim.said()
    for command in ("CudaFocus block 1", "CudaAcross x", "CudaThreads", "CudaCompare x y"):
        nvim.command(command)
    assert (nvim.said().count("No dap-cuda debug session"), nvim.status()) == (4, "")
    assert completed(nvim, "CudaFocus block 1 th") == ["thread"]
    assert completed(nvim, "CudaAcross x") == []
    problem = nvim.lua('return select(2, pcall(require("dap-cuda").setup, { comand = "x" }))')
    assert 'no option "comand"' in problem


@pytest.mark.parametrize(
    ("command", "expected"),
    [(ADAPTER, r"OK cuda-gdb: \d+\.\d"), ("/no/such", r'ERROR "/no/such" cannot be run')],
)
def test_health_check(nvim, command, expected):
    nvim.lua('require("dap-cuda").setup({ command = ... })', command)
    nvim.command("checkhealth dap-cuda")
    nvim.until(lambda: bool(re.search(expected, "\n".join(nvim.lines()))), True)


def test_help_covers_each_command_and_function(nvim, tmp_path):
    shutil.copytree(ROOT / "doc", tmp_path / "doc")
    nvim.command("helptags doc")
    tags = {line.split()[0] for line in (tmp_path / "doc" / "tags").read_text().splitlines()}
    nvim.lua('require("dap-cuda").setup()')
    commands = {f":{name}" for name in nvim.channel.api.get_commands({}) if "Cuda" in name}
    functions = {
        f"dap-cuda.{name}()" for name in nvim.lua('return vim.tbl_keys(require"dap-cuda")')
    }
    assert len(commands) == 8
    assert commands | functions <= tags


@needs_nvim_dap
def test_nvim_dap_on_a_core_dump(nvim):
    nvim.with_nvim_dap()
    nvim.debug(WRECK)
    nvim.until(nvim.status, "wreck: block 1,1 thread 5,0,0")
    assert nvim.floating("CudaThreads")[1].startswith("warp 0    ~ ? ~ ? ~>! ~ ?")
    nvim.keys("4l<CR>")
    nvim.until(lambda: nvim.local("id"), "307")
    nvim.command("CudaFocus block 0,1 thread 3,2,1")
    nvim.until(lambda: (nvim.status(), nvim.local("id")), ("wreck: block 0,1 thread 3,2,1", "252"))
    assert nvim.line() == GRID.park
    assert nvim.floating("CudaAcross id | 0")[0] == "232…263"
    nvim.keys("k<CR>")
    nvim.until(lambda: nvim.local("id"), "251")
    assert nvim.floating("CudaAcross! id")[0] == "200…269"
    nvim.keys("<Esc>")
    nvim.command("CudaFocus block 9")
    nvim.until(lambda: "Block 9 is not resident" in nvim.said(), True)
    assert nvim.resumes() == []
    nvim.end()
    assert nvim.status() == ""


@needs_nvim_dap
def test_nvim_dap_stays_in_the_callers_frame_when_a_lane_is_chosen(nvim):
    nvim.with_nvim_dap()
    nvim.debug({"coreFile": str(DUMPS / "lanes.nvcudmp.xz"), "cwd": WRECK["cwd"]})
    nvim.until(nvim.status, "lanes: block 1 thread 0,0,0")
    nvim.lua('require("dap").up()')
    nvim.until(lambda: nvim.local("odd"), "7")
    nvim.floating("CudaAcross odd")
    nvim.keys("9j<CR>")
    nvim.until(lambda: (nvim.status(), nvim.local("odd")), ("lanes: block 1 thread 2,1,0", "-1"))
    nvim.end()


@needs_nvim_dap
def test_nvim_dap_steps_the_thread_whose_frame_was_picked(nvim):
    nvim.with_nvim_dap()
    nvim.debug(WRECK)
    nvim.until(lambda: nvim.local("id"), "305")
    picked = nvim.lua("""
        local session = require("dap").session()
        local thread = vim.iter(vim.tbl_values(session.threads)):find(function(each)
          return each.name == "wreck: block 1,1 thread 1,0,0 (warp faulted)"
        end)
        session:request("stackTrace", { threadId = thread.id }, function(_, body)
          thread.frames = body.stackFrames
          session:_frame_set(thread.frames[1])
        end)
        return thread.id
    """)
    nvim.until(nvim.status, "wreck: block 1,1 thread 1,0,0")
    nvim.command("DapStepOver")
    nvim.until(nvim.resumes, [["next", picked]])
    nvim.end()


@needs_nvim_dap
def test_nvim_dap_completes_and_reads_arrays(nvim, tmp_path):
    nvim.with_nvim_dap()
    nvim.debug(WRECK)
    nvim.until(lambda: nvim.local("id"), "305")
    nvim.lua('require("dap").up()')
    nvim.until(lambda: nvim.local("rank"), "5")
    nvim.until(lambda: completed(nvim, "CudaAcross! 1 + pair.we"), ["pair.weight"])
    assert "rank" in completed(nvim, "CudaAcross ")
    for command, answer in [
        ("CudaSummary ids", "max 369"),
        (f"CudaSave {tmp_path}/ids.npy ids", "ids.npy"),
        (f"CudaCompare ids {tmp_path}/ids.npy", "All 70 elements match"),
    ]:
        nvim.command(command)
        nvim.until(lambda answer=answer: answer in nvim.said(), True)
    nvim.end()
    nvim.command("CudaFindings")
    assert [each[:2] for each in nvim.quickfix()] == [("grid.cu", GRID.poke)]


@needs_nvim_dap
def test_nvim_dap_opens_workers_through_a_socket(served, nvim):
    nvim.with_nvim_dap()
    nvim.lua('require("dap-cuda").setup({ socket = ... })', served)
    nvim.command(f"edit +{JOB.after} {JOB.path}\nDapToggleBreakpoint")
    nvim.debug(job_config("ranks") | {"subProcess": True})
    stopped = """
        local lines = vim.empty_dict()
        for _, parent in pairs(require("dap").sessions()) do
          for _, child in pairs(parent.children) do
            lines[child.config.name] = child.current_frame and child.current_frame.line
          end
        end
        return lines
    """
    nvim.until(lambda: nvim.lua(stopped), {"rank 0": JOB.after, "rank 1": JOB.after})
    nvim.lua('require("dap").terminate({ all = true })')
    nvim.until(lambda: nvim.lua('return next(require("dap").sessions()) == nil'), True)
    assert "exited with" not in nvim.said()


def start_named(nvim, name):
    nvim.lua(
        """
        local name = ...
        vim.ui.select = function(items, _, choose)
          choose(vim.iter(items):find(function(each) return each.name == name end))
        end
        require("dap").continue()
        """,
        name,
    )


@needs_nvim_dap
def test_nvim_dap_on_a_host_program_from_vs_codes_launch_json(nvim, host, tmp_path):
    config = {"type": "dap-cuda", "request": "launch", "name": "Shared", "program": host}
    config |= {"python": "${command:python.interpreterPath}", "logFile": "${cwd}/shared.log"}
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".vscode/launch.json").write_text(json.dumps({"configurations": [config]}))
    nvim.with_nvim_dap()
    nvim.command(f"edit +{HOST.square} {HOST.path}\nDapToggleBreakpoint")
    start_named(nvim, "Shared")
    nvim.until(lambda: nvim.local("value") is not None, True)
    nvim.command("CudaThreads")
    nvim.until(lambda: "No kernel is on the GPU" in nvim.said(), True)
    assert (nvim.status(), (tmp_path / "shared.log").exists()) == ("", True)
    nvim.command("DapStepOver")
    nvim.until(nvim.line, HOST.square + 1)
    adapter = psutil.Process(nvim.channel.funcs.getpid()).children()[0]
    next(each for each in adapter.children() if "--interpreter=mi3" in each.cmdline()).kill()
    nvim.until(lambda: "cuda-gdb was killed" in nvim.said(), True)


@needs_nvim_dap
def test_nvim_dap_with_the_default_configuration(nvim, tmp_path):
    (tmp_path / "script.py").write_text("answer = 6 * 7\nprint(answer)\n")
    nvim.with_nvim_dap()
    nvim.with_nvim_dap()
    assert nvim.lua('return #require("dap").configurations.python') == 3
    nvim.lua("vim.env.VIRTUAL_ENV = ...", sys.prefix)
    nvim.command("edit +2 script.py\nDapToggleBreakpoint")
    start_named(nvim, "CUDA: this file")
    nvim.until(lambda: nvim.local("answer"), "42")
    nvim.command("CudaFocus")
    nvim.until(nvim.said, "Stopped in Python, not on the GPU.")
    nvim.until(lambda: completed(nvim, "CudaSummary answer.bit_l"), ["answer.bit_length"])
    nvim.end()


@pytest.mark.gpu
@needs("cupy")
@needs_nvim_dap
def test_nvim_dap_steps_the_focused_gpu_thread(nvim):
    script = Marked("string_kernel.py")
    nvim.with_nvim_dap()
    nvim.command(f"edit +{script.branch} {script.path}\nDapToggleBreakpoint")
    nvim.debug(python_config(script, "cupy", "clean"))
    nvim.until(lambda: nvim.status().startswith("diverge: block"), True)
    assert ">B" in "".join(nvim.floating("CudaThreads"))
    nvim.keys("q")
    first = int(nvim.local("i")) // 32 * 32
    nvim.command("CudaFocus lane 6")
    status = f"diverge: block {first // 256} thread {first % 256 + 6}"
    nvim.until(nvim.status, status)
    assert nvim.resumes() == []
    nvim.command("DapStepOver")
    nvim.until(lambda: (nvim.line(), nvim.status()), (script.even, status))
    assert nvim.floating("CudaAcross i")[0].startswith(f"{first}…{first + 31}")
    nvim.end()
