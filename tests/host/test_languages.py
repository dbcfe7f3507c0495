"""Each kernel language compiles under a real adapter, and its line table names the user's lines."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.languages import LANGUAGES, config_for, program

WITH_CUBINS = [each for each in LANGUAGES if each not in ("pallas", "helion")]
# Those whose kernels get more than line tables.
DEBUG_BUILDS = ("cutile", "numba_mlir", "warp")
NO_GPU = {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
# What a user may have set, and each of which would lose the lines.
NO_LINES = {
    "TRITON_DISABLE_LINE_INFO": "1",
    "CUTE_DSL_LINEINFO": "0",
    "TILELANG_ENABLE_IR_SPAN": "0",
    "JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX": ".*/",
}
CACHES = [
    *("TRITON_CACHE_DIR", "CUDA_TILE_CACHE_DIR", "TILELANG_CACHE_DIR", "CUTE_DSL_CACHE_DIR"),
    *("NUMBA_CACHE_DIR", "NUMBA_CUDA_MLIR_CACHE_DIR", "WARP_CACHE_PATH", "HELION_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"),
]
CUDA_ELF = re.compile(rb"\x7fELF.{14}\xbe\x00", re.DOTALL)


class Runs:
    """Runs a copy of a language's program, again and again, in one debug session."""

    def __init__(self, dap, folder):
        self.dap, self.folder = dap, folder
        self.script, self.cubin = folder / "main.py", folder / "out.cubin"
        self.own_cache = folder / "own"
        self.is_started = False

    def config(self, name, *args, env=None, **more):
        self.text = Path(program(name).path).read_text()
        own = dict.fromkeys(CACHES, str(self.own_cache))
        env = NO_GPU | own | (NO_LINES if env is None else env)
        more = {"program": str(self.script), "cwd": str(self.folder), "env": env, **more}
        return config_for(name, *args, self.cubin, **more)

    async def run(self, config, text=None, lines=()):
        """Returns the lines where Python stopped."""
        dap, stops = self.dap, []
        dap.timeout = 240
        Path(config["program"]).write_text(text or self.text)
        if self.is_started:
            await dap.request("restart", {"arguments": config})
        else:
            self.made = await dap.start(config, {config["program"]: list(lines)})
        self.is_started = True
        while (event := await dap.event("exited", "stopped"))["event"] == "stopped":
            thread = event["body"]["threadId"]
            stops.append((await dap.frames(thread))[0]["line"])
            await dap.request("continue", {"threadId": thread})
        await dap.event("terminated")
        assert event["body"]["exitCode"] == 0, dap.output("stderr")
        assert "not known to dap-cuda" not in dap.output("console")
        assert not self.own_cache.exists()
        assert not [*self.folder.glob("__pycache__/*.nb?")]
        return stops

    def dwarf(self, section):
        data = self.cubin.read_bytes()
        (alone := self.folder / "alone.cubin").write_bytes(data[CUDA_ELF.search(data).start() :])
        command = ["readelf", "-W", f"--debug-dump={section}", alone]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def lines_of(self, path):
        assert f"{path.parent}" in self.dwarf("rawline") or path.name not in self.dwarf("rawline")
        rows = re.findall(rf"^\S*{path.name} +(\d+) ", self.dwarf("decodedline"), re.MULTILINE)
        return set(map(int, rows))

    def is_debug_build(self):
        return "DW_TAG_subprogram" in self.dwarf("info")


@pytest.fixture
def runs(dap, tmp_path):
    (folder := tmp_path / "project").mkdir()
    return Runs(dap, folder)


def marked(name, moved=0):
    script = program(name)
    return {line + moved for line in (script.load, script.twice, script.store)}


def asked_of_gdb(runs, line):
    return re.search(rf"-break-insert .*main\.py.* --line {line}\b", runs.dap.log.read_text())


@pytest.mark.parametrize("name", WITH_CUBINS)
async def test_line_table_follows_the_file(runs, name):
    config, script = runs.config(name), program(name)
    await runs.run(config, lines=[script.twice, script.store])
    assert marked(name) <= runs.lines_of(runs.script)
    assert runs.is_debug_build() or name not in DEBUG_BUILDS
    # In some of them `twice` is a plain function, which only the library knows to be GPU code.
    assert asked_of_gdb(runs, script.twice)
    assert asked_of_gdb(runs, script.store)
    await runs.dap.set_breakpoints(str(runs.script))
    await runs.run(config, "\n" * 100 + runs.text)
    assert marked(name, 100) <= runs.lines_of(runs.script)
    assert min(runs.lines_of(runs.script) - {0}) > 100


@pytest.mark.parametrize("name", DEBUG_BUILDS)
async def test_lines_only(runs, name):
    await runs.run(runs.config(name, debugInfo="lines"))
    assert program(name).store in runs.lines_of(runs.script)
    assert not runs.is_debug_build()


@pytest.mark.parametrize("name", [*DEBUG_BUILDS, "cute"])
async def test_an_installed_package_is_built_as_in_a_plain_run(runs, adapter_env, name):
    (installed := runs.folder / "site-packages").mkdir()
    config = runs.config(name, program=str(installed / "main.py"), env={})
    await runs.run(config)
    debugged = runs.dwarf("decodedline"), runs.is_debug_build()
    command = [config["python"], config["program"], runs.cubin]
    subprocess.run(command, env=adapter_env | config["env"], check=True, capture_output=True)
    rows = [
        re.findall(r"(?:main\.py +)?(\d+) +(0x\w+)", each)
        for each in (debugged[0], runs.dwarf("decodedline"))
    ]
    assert (rows[0], debugged[1]) == (rows[1], False)


async def test_warp_keeps_its_asserts_off_and_fits_a_large_block(runs):
    await runs.run(runs.config("warp"))
    assert b"__assertfail" not in runs.cubin.read_bytes()
    (text,) = runs.dap.log.parent.glob("cache/**/warp/**/*.cu")
    assert "void WP_MAXNREG(64) shift" in text.read_text()


async def test_warp_on_the_cpu_gives_the_same_result(runs):
    config = runs.config("warp", args=[], env={"CUDA_VISIBLE_DEVICES": ""})
    await runs.run(config)
    assert "result 22" in runs.dap.output("stdout")


async def test_pallas_on_mosaic_gpu(runs):
    """Mosaic GPU gives out its PTX, but not its cubin."""
    (dumps := runs.folder / "dumps").mkdir()
    env = NO_LINES | {
        "MOSAIC_GPU_DUMP_TO": str(dumps),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    config, script = runs.config("pallas", "compile", env=env), program("pallas")
    for moved in (0, 100):
        stops = await runs.run(config, "\n" * moved + runs.text, [script.twice])
        (ptx,) = (each.read_text() for each in dumps.glob("*.ptx"))
        assert re.findall(r'\.file\s+\d+ "(.*)"', ptx) == [str(runs.script)]
        assert marked("pallas", moved) <= set(map(int, re.findall(r"\.loc\s+1 (\d+)", ptx)))
        if not moved:
            assert stops == [script.twice]
            assert asked_of_gdb(runs, script.twice)
            await runs.dap.set_breakpoints(str(runs.script))
    assert [*runs.dap.log.parent.glob("cache/**/jax/*")]


async def test_pallas_on_triton_says_that_it_has_no_lines(runs):
    line = program("pallas").load
    assert await runs.run(runs.config("pallas", "triton", "compile"), lines=[line]) == [line]
    assert "XLA drops the lines" in runs.dap.latest(runs.made[0])["message"]
    assert f"main.py:{line}: XLA drops the lines" in runs.dap.output("console")


async def test_python_leaves_a_condition_on_coordinates_to_the_gpu(runs):
    script = program("pallas")
    wishes = [
        {"line": script.twice, "condition": "threadIdx.x == 1 && blockIdx.x == 0"},
        {"line": script.store, "logMessage": "in {threadIdx.x}"},
    ]
    assert await runs.run(runs.config("pallas", "compile"), lines=wishes) == []
    assert "Error" not in runs.dap.output("console", "stdout")
    assert asked_of_gdb(runs, script.twice)
    assert asked_of_gdb(runs, script.store)


SPY = """
import json
from _dap_cuda_agent import link
def ask(kind, ask=link.ask, **fields):
    if kind == "generated":
        print("MAP", json.dumps(fields))
    return ask(kind, **fields)
link.ask = ask
"""


@pytest.mark.parametrize("form", ["commented", "bare"])
async def test_helion_sends_the_map_of_its_generated_file(runs, form):
    config, script, moved = runs.config("helion", form, env={}), program("helion"), SPY.count("\n")
    await runs.run(config, SPY + runs.text)
    (sent,) = map(json.loads, re.findall("MAP (.*)", runs.dap.output("stdout")))
    generated = Path(sent["path"])
    assert {path for path, _ in sent["lines"].values()} == {str(runs.script)}
    origins = {int(line): place[1] - moved for line, place in sent["lines"].items()}
    numbered = list(enumerate(generated.read_text().split("\n"), 1))
    for word, line in {
        "tl.program_id(": script.loop,
        "tl.load(": script.load,
        "sqrt": script.twice,
        "tl.store(": script.store,
        "torch.empty_like(": script.host,
    }.items():
        found = [at for at, text in numbered if word in text.split("#")[0]]
        assert {origins[at] for at in found} == {line}
    assert marked("helion") <= {origins.get(each) for each in runs.lines_of(generated)}


@pytest.mark.parametrize(
    ("package", "text"),
    [("warp", "launch = 1"), ("helion", "kernel = 1"), ("numba_cuda_mlir", ""), ("warp", "")],
)
async def test_a_library_whose_modules_have_moved_gets_a_warning(dap, tmp_path, package, text):
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").write_text(text)
    (script := tmp_path / "main.py").write_text(f"import {package}")
    await dap.start({"program": str(script), "python": sys.executable})
    assert await dap.exit_code() == 0
    is_namesake = (package, text) == ("warp", "")
    assert (f"{package} is not known to dap-cuda" in dap.output("console")) != is_namesake


async def test_helion_is_not_served_the_cubin_of_another_generated_file(runs):
    """Only the host code differs, so Triton's own key is the same."""
    config = runs.config("helion")
    for ending in ("return y", "return y[:]"):
        await runs.run(config, SPY + runs.text.replace("return y", ending))
        sent = json.loads(re.findall("MAP (.*)", runs.dap.output("stdout"))[-1])
        assert runs.lines_of(Path(sent["path"]))
