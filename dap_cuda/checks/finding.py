"""What a check has found. It is shown as any other fault is, but the program can go on."""

from collections.abc import Iterable

from dap_cuda.cuda.faults import Fault
from dap_cuda.gdb.records import Frame
from dap_cuda.protocol.report import Buffer, Related


def finding(
    check: str,
    title: str,
    explanation: str,
    site: Frame | None = None,
    related: Iterable[Related] = (),
    buffer: Buffer | None = None,
) -> Fault:
    """`check` is one of `CHECKS`, or "hang"."""
    return Fault("finding", check, title, explanation, site, related=tuple(related), buffer=buffer)
