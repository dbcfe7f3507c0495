"""The agent must leave no mark on the program, and must reach the libraries that it knows."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dap_cuda.sources.compiled_lines import MARKER
from tests.support import Marked, python_config

SHOW = """
import json, os, re, sys
OURS = re.compile("^(DAP_CUDA_RUN|PWD)$|_CACHE_(DIR|PATH)$|_EXTENSIONS_DIR$")
print(json.dumps([
    sys.argv, sys.path, {k: v for k, v in os.environ.items() if not OURS.search(k)},
    getattr(sys, "customised", False),
    getattr(sys.modules.get("sitecustomize"), "__file__", None),
]))
"""
CUPY = Marked("cupy_cache.py")


async def output_of(dap, config):
    await dap.start(config)
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert not dap.output("stderr")
    return dap.output("stdout")


@pytest.mark.parametrize("has_own", [False, True])
async def test_program_starts_as_in_a_plain_run(dap, tmp_path, adapter_env, has_own):
    (script := tmp_path / "show.py").write_text(SHOW)
    (own := tmp_path / "own").mkdir()
    (own / "sitecustomize.py").write_text("import sys; sys.customised = True")
    env = {"PYTHONPATH": str(own) if has_own else None}
    plain_env = {name: value for name, value in (adapter_env | env).items() if value is not None}
    plain = json.loads(subprocess.check_output([sys.executable, script, "a"], env=plain_env))
    config = {"program": str(script), "python": sys.executable, "args": ["a"], "env": env}
    assert json.loads(await output_of(dap, config)) == plain
    assert plain[3] == has_own


async def test_kernel_caches_are_private(dap, tmp_path):
    names = ["CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR"]
    (script := tmp_path / "show.py").write_text(f"import os; print(*map(os.getenv, {names}))")
    own = dict.fromkeys(names, str(tmp_path / "own"))
    config = {"program": str(script), "python": sys.executable, "env": own}
    folders = (await output_of(dap, config)).split()
    assert len(folders) == len(names)
    assert all("dap-cuda" in each for each in folders)


async def test_unknown_version_of_a_library_still_runs(dap, tmp_path):
    (tmp_path / "pycuda").mkdir()
    (tmp_path / "pycuda" / "__init__.py").touch()
    (tmp_path / "pycuda" / "compiler.py").write_text("def compile_plain(text): return text")
    (script := tmp_path / "main.py").write_text(
        "from pycuda.compiler import compile_plain; print(compile_plain('ran'))"
    )
    assert "ran" in await output_of(dap, {"program": str(script), "python": sys.executable})
    assert "pycuda.compiler is not known to dap-cuda" in dap.output("console")


async def test_private_cache_follows_the_string_and_its_headers(dap, tmp_path):
    script, header = tmp_path / "main.py", tmp_path / "own.h"
    text = Path(CUPY.path).read_text()
    steps = [
        (text, "#define N 1", "compiled"),
        (text, "#define N 1", "cached"),
        ("\n\n" + text, "#define N 1", "cached"),
        (text.replace("y[0] = N;", "\n  y[0] = N;"), "#define N 1", "compiled"),
        (text, "\n#define N 1", "compiled"),
    ]
    await dap.request("initialize", {"adapterID": "dap-cuda"})
    await dap.request("configurationDone")
    config = python_config(CUPY, program=str(script), logFile=str(dap.log))
    for index, (source, definition, outcome) in enumerate(steps):
        script.write_text(source)
        header.write_text(definition)
        dap.log.write_text("")
        line = source[: source.index("y[0] = N;")].count("\n") + 1
        await dap.set_breakpoints(str(script), line)
        await dap.request(*(("restart",) if index else ("launch", config)))
        assert await dap.exit_code() == 0, dap.output("stderr")
        *_, happened, level, name = dap.output("stdout").split()
        assert (index, happened, level) == (index, outcome, "full")
        compiled_line = line - source[: source.index("SOURCE")].count("\n")
        assert f'--source "{name}" --line {compiled_line}' in dap.log.read_text()
    assert not (tmp_path / "own cache").exists()


async def test_private_cache_follows_the_condition(dap, tmp_path):
    (tmp_path / "own.h").write_text("#define N 1")
    steps = [
        ("threadIdx.x == 1", "compiled", "full+guard"),
        ("threadIdx.x == 1", "cached", "full+guard"),
        ("threadIdx.x == 2", "compiled", "full+guard"),
        ("", "compiled", "full"),
        ("N == 1", "compiled", "full+guard"),
        ("misspelt == 1", "cached", "full"),
        ("N == 1 && isnan(misspelt)", "compiled", "full+guard"),
        ("misspelt == 1 && isnan(misspelt)", "cached", "full"),
    ]
    await dap.request("initialize", {"adapterID": "dap-cuda"})
    await dap.request("configurationDone")
    config = python_config(CUPY, cwd=str(tmp_path), logFile=str(dap.log))
    for index, (condition, outcome, level) in enumerate(steps):
        dap.log.write_text("")
        await dap.set_breakpoints(CUPY.path, {"line": CUPY.fill, "condition": condition})
        await dap.request(*(("restart",) if index else ("launch", config)))
        assert await dap.exit_code() == 0, dap.output("stderr")
        assert (index, *dap.output("stdout").split()[-3:-1]) == (index, outcome, level)
        last = re.findall(r"-break-insert -f --source .* --line (\d+)", dap.log.read_text())[-1]
        assert int(last) == 4 + MARKER * (level != "full")
    assert "error" not in dap.output("console", "stderr")


async def test_a_mistake_in_a_guarded_kernel_is_shown_once(dap, tmp_path):
    (tmp_path / "own.h").write_text("#define N 1")
    (script := tmp_path / "main.py").write_text(Path(CUPY.path).read_text().replace("= N", "= M"))
    wish = {"line": CUPY.fill, "condition": "threadIdx.x == 1"}
    await dap.start({"program": str(script), "python": sys.executable}, {str(script): [wish]})
    assert await dap.exit_code() == 1
    said = dap.output("console", "stderr")
    assert said.count(f'main.py:{CUPY.fill}: error: identifier "M" is undefined') == 1
    assert "__dapcuda" not in said
