"""Keeps cuda-gdb from answering a read of GPU memory with the host's zeros.

When the GPU has nothing at an address, or a host thread is selected, cuda-gdb reads the same
address in the host process. The driver reserves gigabytes there, which read as zeros and swallow
writes. While the fence is up, cuda-gdb's own memory regions turn those accesses into errors.
"""

import contextlib
from collections.abc import Callable, Iterator

from dap_cuda.gdb.commands import Gdb
from dap_cuda.linux.host_map import HostMap
from dap_cuda.mi.quoting import on_console

# The driver's reservations are all larger; guard pages are too many to be worth a region each.
_SMALLEST_RESERVATION = 1 << 20


class Fence:
    def __init__(self, gdb: Gdb, host_map: Callable[[], HostMap | None]) -> None:
        self._gdb = gdb
        self._host_map = host_map
        self._allowed: list[tuple[int, int]] = []
        # Set while the fence is up.
        self._snapshot: HostMap | None = None

    def host_map(self) -> HostMap | None:
        return self._snapshot or self._host_map()

    @contextlib.contextmanager
    def around_reservations(self) -> Iterator[None]:
        """Nothing may resume the program meanwhile: the regions would go out of date."""
        host_map = None if self._snapshot else self._host_map()
        if host_map is None:
            yield
            return
        if (allowed := _unreserved(host_map)) != self._allowed:
            self._allowed = allowed
            self._post("delete mem", *(f"mem {start:#x} {end:#x} rw" for start, end in allowed))
        self._snapshot = host_map
        try:
            with self._gdb.setting("mem inaccessible-by-default", "on", "off"):
                yield
        finally:
            self._snapshot = None

    @contextlib.contextmanager
    def around_host(self) -> Iterator[None]:
        with self.around_reservations():
            self._post("disable mem")
            try:
                yield
            finally:
                self._post("enable mem")

    def _post(self, *commands: str) -> None:
        for command in commands:
            self._gdb.post(on_console(command))


def _unreserved(host_map: HostMap) -> list[tuple[int, int]]:
    """To cuda-gdb, an end of 0 is the top of the address space."""
    allowed, start, has_content = [], 0, True
    for each in host_map.mappings:
        is_closed = each.permissions.startswith("---")
        if is_closed and each.end - each.start >= _SMALLEST_RESERVATION:
            allowed += [(start, each.start)] if has_content else []
            start, has_content = each.end, False
        elif not is_closed:
            has_content = True
    return [*allowed, (start, 0)]
