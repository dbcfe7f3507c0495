"""A value in the program, and what is known about how to show it."""

import re
from dataclasses import dataclass

from dap_cuda.cuda.memory import Location
from dap_cuda.gdb import type_names
from dap_cuda.gdb.varobjs import Varobj
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.stacks import FrameRef

NOT_SET = "<not set yet>"


@dataclass(eq=False)
class Value:
    """`expression` gives the value again, and is empty when nothing safely does."""

    frame: FrameRef
    name: str
    expression: str
    varobj: Varobj | None
    text: str = ""
    # A member is found again as the child of its parent at this position.
    parent: "Value | None" = None
    position: int = 0
    # Of the program's memory, when `varobj` and `text` were made.
    generation: int = 0
    described_in: int = -1
    # A shorter expression for the user, in notation that cuda-gdb itself may not take.
    alias: str = ""
    # With typedefs and references resolved.
    type: str = ""
    # For a pointer to a base class, the pointer type of the whole object.
    real_type: str = ""
    # What a formatter or a slice shows in place of the raw members.
    elements: Elements | None = None
    members: "list[Value] | None" = None
    # Those of its raw members, once they have been listed.
    labels: frozenset[str] = frozenset()
    is_raw: bool = False
    # Whether cuda-gdb's own text for it is right.
    is_plain: bool = True
    # The memory space that it is in, where its type does not tell cuda-gdb so.
    hidden_space: str = ""
    # Whether `expression` is only the bits of a narrow float.
    holds_bits: bool = False
    # Where it points, or else where it is.
    location: Location | None = None

    @property
    def is_missing(self) -> bool:
        return (
            re.match(r"<(optimized out|unavailable|error|lost|not in|not set)", self.text)
            is not None
        )

    @property
    def is_unset(self) -> bool:
        return self.text == NOT_SET

    @property
    def is_pointer(self) -> bool:
        return type_names.is_pointer(self.type)

    @property
    def is_formatted(self) -> bool:
        """Whether its raw members are a level further down."""
        has_own = self.elements is not None or self.members is not None
        return (
            self.varobj is not None and not self.varobj.is_array and (has_own or self.has_printer)
        )

    @property
    def has_printer(self) -> bool:
        return self.varobj is not None and self.varobj.has_printer

    @property
    def is_map(self) -> bool:
        return self.varobj is not None and self.varobj.is_map

    @property
    def length(self) -> int | None:
        if self.elements:
            return self.elements.shape[0]
        if self.is_unset:
            return None
        return self.varobj.child_count if self.varobj and self.varobj.is_array else None

    @property
    def has_children(self) -> bool:
        if self.is_unset:
            return False
        if self.length or self.is_formatted:
            return True
        has_members = self.varobj is not None and self.varobj.child_count > 0
        return has_members and not self.is_missing and not re.match(r"0x0\b", self.text)
