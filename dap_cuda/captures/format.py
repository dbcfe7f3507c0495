"""A capture's files, as docs/captures.md describes them. Released versions must always open."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta

from dap_cuda.errors import UserError
from dap_cuda.jit.bundle import CAPTURE_MANIFEST

VERSION = 1
MANIFEST, DESCRIPTION = CAPTURE_MANIFEST, "kernel.json"
CODE, PTX = "code.bin", "code.ptx"
# The only files with no checksum, as they are there to be edited.
SOURCES = "sources"

Count = Annotated[int, Meta(ge=0, lt=1 << 32)]
Address = Annotated[int, Meta(ge=0, lt=1 << 57)]
Text = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
# It is safe as the name of a file, and on a terminal.
Name = Annotated[str, Meta(pattern=r"\A[\w$][\w$.]*\Z")]
# Absolute, with no `.` or `..` in it.
WholePath = Annotated[str, Meta(pattern=r"\A(?:/(?!\.\.?(?:/|\Z))[^/\x00-\x1f]+)+\Z")]
Shape = tuple[Count, Count, Count]

_WANTED = re.compile(r"(?:\w+::)*([\w$]+)(?:#(\d{1,18}))?", re.ASCII)


class Part(msgspec.Struct, rename="camel"):
    pass


class Checksum(Part):
    bytes: int
    sha256: str


class Manifest(Part):
    version: int
    files: dict[str, Checksum]


class Argument(Part):
    name: Name
    offset: Count
    # Its bytes.
    value: Annotated[str, Meta(pattern=r"\A(?:[0-9a-f]{2})*\Z")]


class Array(Part):
    name: Name
    address: Address
    bytes: Address
    # What its allocator had added. That is not saved.
    padding: Count = 0
    # In NumPy's words. Bytes, unless the kernel's text says better.
    dtype: Annotated[str, Meta(pattern=r"\A(?:[iu][1248]|f[248])\Z")] = "u1"
    holds_addresses: bool = False
    # It is one of the module's, and `name` is its symbol.
    is_variable: bool = False
    # A variable that still had the value of its definition.
    is_initial: bool = False


class Compile(Part):
    """What NVRTC was given. The first text is the main one, and the others are headers."""

    texts: Annotated[list[Text], Meta(min_length=1)]
    names: list[Text]
    options: list[Text]
    name_expressions: list[Text]
    cwd: Text
    # The `a` of sm_90a.
    architecture_suffix: Annotated[str, Meta(pattern=r"\A[af]?\Z")] = ""


class Capture(Part):
    name: Name
    symbol: Name
    launch: int
    # Such as 90.
    architecture: Count
    grid: Shape
    block: Shape
    shared_bytes: Count
    is_cooperative: bool
    cluster: Shape | None
    arguments: list[Argument]
    arrays: list[Array]
    sources: list[WholePath]
    # Those that the stored code was compiled from at run time, and names by their hashes.
    texts: list[Text]
    compile: Compile | None
    # The sources that the stored code knows under another path, by that path.
    aliases: dict[WholePath, WholePath] = msgspec.field(default_factory=dict)


def array_file(index: int) -> str:
    return f"arrays/{index}.bin"


def original_file(index: int) -> str:
    """A source's text as it was compiled, by which an edit is told."""
    return f"originals/{index}.txt"


def wanted_launch(text: str) -> tuple[str, int]:
    found = _WANTED.fullmatch(text.strip())
    if not found or not int(found[2] or 1):
        raise UserError(
            f"A launch to capture is named KERNEL, or KERNEL#N with N from 1, and not {text}."
        )
    return found[1], int(found[2] or 1)
