"""Real Triton with no GPU: its compiler with the probes, and its interpreter."""

import json
import os
import re
import shutil
import subprocess

import pytest

from dap_cuda.gdb.inline_chains import chains_in
from dap_cuda.gdb.locate import find_debugger, tool_path
from tests.support import ROOT, Marked, command_line, python_config

KERNELS, RUNNING = Marked("triton/kernels.py"), Marked("triton/running.py")


def run(python, folder, program, *arguments):
    caches = dict.fromkeys(["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], str(folder / "cache"))
    env = os.environ | caches | {"PYTHONPATH": str(ROOT)}
    command = [python, Marked(program).path, *map(str, arguments)]
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


@pytest.fixture(scope="module", params=[80, 90, 100])
def compiled(request, torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    condition = KERNELS.dot, "k == 64 and tl.max(a) > 1"
    return folder, run(
        torch_python, folder, "triton/compiling.py", request.param, folder, *condition
    )


def sites_at(layout, line):
    return [each for each in layout["sites"] if each and line in range(*each["lines"])]


def cells_of(description):
    if "offset" in description:
        size = 8 if description["origin"] is not None else 1
        yield description["offset"], description["offset"] + size
    for each in description.get("members", {}).values():
        yield from cells_of(each)


def test_each_statement_has_a_site_with_its_variables(compiled):
    softmax, matmul, attention, ordered = map(
        compiled[1].get, ["softmax", "matmul", "attention", "ordered"]
    )
    for clicked, line in [
        (KERNELS.softmax, KERNELS.row),
        (KERNELS.comment, KERNELS.cols),
        (KERNELS.within, KERNELS.load),
    ]:
        assert [each["line"] for each in sites_at(softmax, clicked)] == [line]
    (inner,) = sites_at(softmax, KERNELS.shifted)
    assert list(inner["variables"]) == ["values", "mask", "top"]
    assert (inner["depth"], softmax["sites"][inner["caller"]]["line"]) == (2, KERNELS.call)
    (dot,), (relu,) = sites_at(matmul, KERNELS.dot), sites_at(matmul, KERNELS.relu)
    assert dot["condition"].startswith("k == 64")
    assert dot["variables"]["a_ptrs"].items() >= {"shape": [64, 32], "origin": "a_ptr"}.items()
    assert dot["variables"].keys() - relu["variables"].keys() == {"k", "a", "b"}
    (mix,) = sites_at(attention, KERNELS.mix)
    assert mix["variables"]["keys"]["members"]["base"]["origin"] == "K"
    assert len(mix["variables"]["keys"]["members"]["offsets"]["members"]) == 2
    steps = [each["variables"]["step"]["constant"] for each in sites_at(ordered, KERNELS.unrolled)]
    assert steps == ["0", "1"]
    # A function that a reduction calls runs in single threads, where a barrier would hang.
    assert {each.get("function") for each in ordered["sites"]} == {None, "ordered", "next_of"}


def test_no_store_overwrites_a_value_that_a_frame_shows(compiled):
    for layout in compiled[1].values():
        for site in filter(None, layout["sites"]):
            caller, shown = site, list(layout["arguments"].values())
            while caller:
                shown += caller["variables"].values()
                caller = layout["sites"][caller["caller"]]
            starts = {start for each in shown for start, _ in cells_of(each)}
            for offset, size in site["written"]:
                assert {each for each in starts if offset <= each < offset + size} == {offset}
                assert offset + size <= layout["slot_bytes"]


def test_probes_leave_the_arithmetic_where_it_was(compiled):
    folder, layouts = compiled
    for name in layouts:
        plain, probed = (
            (folder / f"{name}.{each}.ttgir").read_text() for each in ("plain", "probed")
        )
        assert set(re.findall(r"#mma = .*", probed)) == set(re.findall(r"#mma = .*", plain))
        assert b"$dapcuda_probe\0" in (folder / f"{name}.probed.cubin").read_bytes()
        assert "dapcuda_probe" not in (folder / f"{name}.plain.ptx").read_text()


def test_an_optimised_kernel_has_its_calls_in_its_line_table(compiled):
    tool = shutil.which("nvdisasm", path=tool_path(find_debugger()))
    listing = subprocess.check_output(
        [tool, "-gi", "-c", compiled[0] / "stray.plain.cubin"], text=True
    )
    chains = {tuple(each) for each in chains_in(listing, ".text.stray").values()}
    assert (
        tuple((KERNELS.path, e) for e in (KERNELS.fetch, KERNELS.largest, KERNELS.stray)) in chains
    )
    assert {path for chain in chains for path, _ in chain} == {KERNELS.path}


def test_generated_lines_know_the_users(torch_python, tmp_path):
    program = Marked("torch/generating.py")
    found = run(torch_python, tmp_path, "torch/generating.py")
    for word, line in {
        ".exp(": program.softmax,
        "device_assert": program.gather,
        "2.5": program.scale,
    }.items():
        kernel_lines = [each for each in found if word in each[0] and "#" not in each[0]]
        assert {tuple(each[1:]) for each in kernel_lines} == {(program.path, line)}


async def test_the_interpreter_shows_blocks(dap, torch_python):
    config = python_config(RUNNING, "softmax", python=torch_python, tritonInterpreter=True)
    await dap.start(config, {KERNELS.path: [{"line": KERNELS.exp, "condition": "row == 3"}]})
    assert (await dap.halt(), dap.top["name"]) == (KERNELS.exp, "softmax")
    assert "1023]" in await dap.value("str(cols)")
    assert await dap.finish() == 0


async def test_the_interpreter_is_offered_where_there_is_no_gpu(dap, torch_python):
    await dap.start(
        python_config(RUNNING, python=torch_python, env={"CUDA_VISIBLE_DEVICES": ""}),
        {KERNELS.path: [KERNELS.exp]},
    )
    await dap.exit_code()
    assert '"tritonInterpreter"' in str(dap.received)


KEY = """import builtins, sys, triton.runtime.cache
opened, real = [], builtins.open
builtins.open = lambda path, *more, **options: opened.append(path) or real(path, *more, **options)
print(triton.runtime.cache.triton_key(), any("libtriton" in str(each) for each in opened))
"""


def test_triton_hashes_itself_only_in_the_first_run(adapter_env, torch_python, tmp_path):
    (script := tmp_path / "key.py").write_text(KEY)
    key, _ = subprocess.check_output([torch_python, script], text=True).split()
    for is_read in (True, False):
        done = command_line(adapter_env, "run", "--", torch_python, script, cwd=tmp_path)
        assert done.stdout == f"{key} {is_read}\n"
