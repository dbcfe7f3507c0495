"""What the GPU benchmarks share: the tests' grid.cu, and plain cuda-gdb to compare with."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from dap_cuda.gdb.locate import find_debugger

PROGRAMS = Path(__file__).resolve().parent.parent / "tests" / "programs"
SOURCE = PROGRAMS / "grid.cu"


def line_of(path: Path, marker: str) -> int:
    lines = enumerate(path.read_text().splitlines(), 1)
    return next(number for number, text in lines if text.endswith(f"@{marker}"))


LINE = line_of(SOURCE, "even")


@contextlib.contextmanager
def built_grid() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/grid"
        subprocess.run(["nvcc", "-arch=native", "-g", "-G", SOURCE, "-o", program], check=True)
        yield program


@contextlib.contextmanager
def stopped_in_plain_gdb(
    argv: list[str], place: str = f"{SOURCE.name}:{LINE}", condition: str = ""
) -> Iterator[Callable[..., str]]:
    """Gives a function that sends MI commands all at once, and returns the last answer."""
    command = [find_debugger(), "-nx", "-q", "--interpreter=mi3", "--args", *argv]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gdb:

        def ask(*lines: str, until: str = "^") -> str:
            print(*lines, sep="\n", file=gdb.stdin, flush=True)
            for _ in lines:
                answer = next(each for each in gdb.stdout if each.startswith(until))
                assert not answer.startswith("^error"), answer
            return answer

        ask(f"-break-insert -f {place}")
        if condition:
            ask(f'-break-condition --force 1 "{condition}"')
        assert "CudaFocus" in ask("-exec-run", until="*stopped")
        yield ask
        gdb.communicate("-gdb-exit\n")
