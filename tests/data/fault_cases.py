"""The kinds of fault in faults.cu. docs/faults.md has the same table."""

from dataclasses import dataclass

from tests.support import DUMPS

TRUTH = DUMPS / "faults" / "truth.json"


@dataclass(frozen=True)
class Case:
    kind: str
    attempt: str
    # Whether the threads must be named. In every case, no other thread may be.
    is_named: bool = True
    is_optimised: bool = False
    is_light: bool = False
    has_dump: bool = True

    @property
    def id(self):
        return self.kind + "-optimised" * self.is_optimised + "-light" * self.is_light

    @property
    def dump(self):
        return TRUTH.with_name(f"{self.id}.nvcudmp.xz")


WRITE, READ, UPDATE = "write 4 bytes", "read 4 bytes", "atomically update 4 bytes"
CASES = [
    *(Case(kind, WRITE) for kind in ("store", "several", "null", "whole_warp", "misaligned")),
    *(Case(kind, WRITE) for kind in ("guarded", "mapped", "host_pointer", "local_store")),
    *(Case(kind, WRITE) for kind in ("shared_store", "shared_bytes")),
    *(Case(kind, WRITE, has_dump=False) for kind in ("window", "overshoot", "parting", "last")),
    # The driver fails to write the dump of this one.
    Case("spaces", WRITE, has_dump=False),
    *(Case(kind, READ) for kind in ("load", "load_through", "load_nested", "module_load")),
    Case("shared_load", READ),
    Case("load_strided", "read 8 bytes", has_dump=False),
    Case("chase", "read 8 bytes"),
    Case("vector_load", "read 16 bytes"),
    Case("atomic", UPDATE),
    Case("reduce", UPDATE, has_dump=False),
    *(Case(kind, WRITE, is_optimised=True) for kind in ("store", "guarded", "local_store")),
    Case("shared_bytes", WRITE, is_optimised=True),
    *(Case(kind, READ, is_optimised=True) for kind in ("load", "shared_load")),
    Case("reduce", UPDATE, is_optimised=True),
    # In these the evidence may be gone, and innocent lanes look guilty.
    *(
        Case(kind, WRITE, is_named=False)
        for kind in ("stride", "returning", "forgotten", "cluster")
    ),
    Case("stride", WRITE, is_named=False, is_optimised=True),
    Case("chase", "read 8 bytes", is_named=False, is_optimised=True),
    Case("store", WRITE, is_named=False, is_light=True),
    *(Case(kind, "", is_named=False) for kind in ("trap", "overflow")),
]
