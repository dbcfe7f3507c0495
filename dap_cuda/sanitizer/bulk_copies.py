"""initcheck can miss what a GPU from Hopper on stores with bulk copies (TMA), and call it unset."""

import re
from functools import cached_property

from dap_cuda.gdb.apart import run_probe
from dap_cuda.targets.processes import read_proc
from dap_cuda.targets.sanitized import SanitizedTarget

_IN_SOURCE = re.compile(
    r"cp\W+async\W+bulk|cp_async_bulk|CUtensorMap|[Tt]ensor_?[Dd]escriptor|TMA_STORE"
)
# cuDNN loads these at its first use.
_CUDNN = b"/libcudnn_engines"
_RESULT = re.compile(rb" D=0X([0-9A-F]+) Ddesc=\[type=([RC])_(\d+)([^\]]*)\]")
_PROBE_SECONDS = 10


class BulkCopies:
    def __init__(self, target: SanitizedTarget) -> None:
        self._target = target
        self._read: dict[str, int] = {}
        self._results: set[range] = set()
        self._latest = range(0)
        self._has_cudnn = False

    def look(self) -> None:
        """Call before asking about new records."""
        target = self._target
        self._has_cudnn |= any(_CUDNN in read_proc(pid, "maps") for pid in target.processes)
        for path in target.cublas_log.parent.glob(f"{target.cublas_log.name}.*"):
            with path.open("rb") as log:
                log.seek(self._read.get(path.name, 0))
                lines, end, _ = log.read().rpartition(b"\n")
            self._read[path.name] = self._read.get(path.name, 0) + len(lines + end)
            self._results.update(map(_extent, _RESULT.finditer(lines)))

    def suspect(self, address: int, source: str) -> str:
        """What may have stored there unseen, or ""."""
        if address not in self._latest:
            self._latest = next((each for each in self._results if address in each), range(0))
        if address in self._latest:
            who = "cuBLAS"
        else:
            who = "cuDNN" if self._has_cudnn else "this file" * bool(_IN_SOURCE.search(source))
        return who if who and self._gpu_has_them else ""

    @cached_property
    def _gpu_has_them(self) -> bool:
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        majors = re.findall(r"^(\d+)\.\d+$", run_probe(query, _PROBE_SECONDS)[0], re.MULTILINE)
        return max(map(int, majors), default=9) >= 9


def _extent(result: re.Match[bytes]) -> range:
    layout = {name: int(value) for name, value in re.findall(rb"(\w+)=(\d+)\b", result[4])}
    lines = layout.get(b"rows" if b"ORDER_ROW" in result[4] else b"cols", 1)
    others = (layout.get(b"batchCount", 1) - 1) * layout.get(b"stridedBatchOffset", 0)
    bits = int(result[3]) * (2 if result[2] == b"C" else 1)
    start = int(result[1], 16)
    return range(start, start + (others + lines * layout.get(b"ld", 1)) * bits // 8)
