"""The stop that the GPU benchmarks measure: a diverged branch of the tests' grid.cu."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from dap_cuda.gdb.locate import find_debugger

SOURCE = Path(__file__).resolve().parent.parent / "tests" / "programs" / "grid.cu"
LINE = next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if "@even" in text)


@contextlib.contextmanager
def built_grid() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/grid"
        subprocess.run(["nvcc", "-arch=native", "-g", "-G", SOURCE, "-o", program], check=True)
        yield program


@contextlib.contextmanager
def stopped_in_plain_gdb(argv: list[str]) -> Iterator[Callable[..., str]]:
    """Gives a function that sends MI commands all at once, and returns the last answer."""
    command = [find_debugger(), "-nx", "-q", "--interpreter=mi3", "--args", *argv]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gdb:

        def ask(*lines: str, until: str = "^") -> str:
            print(*lines, sep="\n", file=gdb.stdin, flush=True)
            for _ in lines:
                answer = next(each for each in gdb.stdout if each.startswith(until))
                assert not answer.startswith("^error"), answer
            return answer

        ask(f"-break-insert -f {SOURCE.name}:{LINE}")
        ask("-exec-run", until="*stopped")
        yield ask
        ask("-gdb-exit")
