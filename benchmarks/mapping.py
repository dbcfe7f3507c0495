"""Times the mapping of large kernel texts in a large project, and a launch in one. Needs no GPU."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from dap_cuda.client.client import Client
from dap_cuda.gdb.locate import find_debugger
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.programs import Program
from dap_cuda.sources.python_file import read_python

RUNS = 15
KERNEL = """\
extern "C" __global__ void kernel_{n}(const <T>* x, <T>* y, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  <T> sum = 0;
  for (int k = 0; k < n; k++) {{
    sum += x[k] * weight_{n}(i, k);
  }}
  __syncthreads();
  y[i] = sum;
}}
"""
LINES_EACH = KERNEL.count("\n")


def kernel(number: int, kind: str) -> str:
    return KERNEL.format(n=number).replace("<T>", kind)


def module(number: int) -> str:
    """Each has a plain kernel, a template and a fragment, which share most lines with the rest."""
    return (
        f'PLAIN = """{kernel(2 * number, "float")}"""\n'
        f'TEMPLATE = Template("""{kernel(2 * number + 1, "$T")}""")\n'
        f'op = ElementwiseKernel("T x", "T y", "y = x * {number}", "op_{number}")\n'
    )


def shapes(lines: int) -> dict[str, tuple[str, str]]:
    """For each way to make a program: its text, and the source of a file that it also needs."""
    count = lines // LINES_EACH
    whole = "".join(kernel(-n, "float") for n in range(1, count + 1)).replace("_-", "_m")
    appends = "".join(f"    code += {line + chr(10)!r}\n" for line in whole.splitlines())
    return {
        "one literal": (whole, f'SOURCE = """{whole}"""\n'),
        "ten-line literals and templates": ("".join(kernel(n, "float") for n in range(count)), ""),
        "one template, many times": ("".join(kernel(1, f"type{n}") for n in range(count)), ""),
        "a literal for each line": (whole, f"def build(code):\n{appends}"),
    }


def fastest_ms(action: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times) * 1000


def measure(files: int, lines: int) -> dict[str, float]:
    project = [read_python(f"m{n}.py", module(n)) for n in range(files)]
    results = {}
    for shape, (text, source) in shapes(lines).items():
        catalog = Catalog([[read_python("main.py", source)], project])
        program = Program(text, catalog)
        assert all(len(program.origins(line)) == 1 for line in range(1, lines + 1, 7)), shape
        results[shape] = fastest_ms(lambda t=text, c=catalog: Program(t, c).origins(lines // 2))
    return results


COMPILES = f'''
from cuda.bindings import nvrtc
SOURCE = """{kernel(0, "float").replace("weight_0(i, k)", "k")}"""
_, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"k", 0, [], [])
assert nvrtc.nvrtcCompileProgram(program, 0, [])[0] == 0
'''


async def debug(script: Path, env: dict[str, str], debug_python: bool) -> None:
    async with Client(env=env) as client:
        await client.start(
            {"program": str(script), "python": sys.executable, "debugPython": debug_python}
        )
        assert (await client.event("exited"))["body"]["exitCode"] == 0


def launch_ms(files: int, debug_python: bool) -> tuple[float, float]:
    """From start to exit for a script that compiles one kernel: the adapter, and plain cuda-gdb."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(files):
            Path(folder, f"m{number}.py").write_text(module(number))
        (script := Path(folder, "main.py")).write_text(COMPILES)
        env = os.environ | {"XDG_CACHE_HOME": f"{folder}/.cache"}
        plain = [find_debugger(""), "-nx", "-batch", "-ex", "run", "--args", sys.executable, script]
        return (
            fastest_ms(lambda: asyncio.run(debug(script, env, debug_python))),
            fastest_ms(lambda: subprocess.run(plain, capture_output=True, check=True)),
        )


if __name__ == "__main__":
    sizes = [(2000, 5000), (4000, 10000), (8000, 20000)]
    columns = [measure(*size) for size in sizes]
    print("| Made of |", " | ".join(f"{n:,} lines, {f:,} files" for f, n in sizes), "|")
    for shape in columns[0]:
        print(f"| {shape} |", " | ".join(f"{each[shape]:.0f} ms" for each in columns), "|")
    print("\n| Files in the project | debugPython | dap-cuda | Plain cuda-gdb | Ratio |")
    for files, debug_python in [(0, False), (2000, False), (0, True)]:
        ours, plain = launch_ms(files, debug_python)
        times = f"{ours:.0f} ms | {plain:.0f} ms | {ours / plain:.2f}"
        print(f"| {files:,} | {'on' if debug_python else 'off'} | {times} |")
