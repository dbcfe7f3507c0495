"""The name that a compiled text gets, and the changes to the text that give it that name."""

import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from dap_cuda.sources.one_liners import split_one_liners

# Core dumps and cached binaries hold these names, so the form and the hash must never change.
# A different scheme gets a different version number.
NAME_PREFIX = "dapcuda1_"
NAME = re.compile(rf"{NAME_PREFIX}[0-9a-f]{{16}}\.cu")

# NVRTC's assert goes straight into the driver, which overwrites the thread's registers. This one
# first calls a function that can take a breakpoint, as nvcc's does.
ASSERT_HOOK = "__assert_dapcuda"
_ASSERT_PREAMBLE = f"""\
#line 1 "{NAME_PREFIX}preamble"
#if defined(__CUDACC_DEBUG__) && defined(assert) && !defined(NDEBUG)
#ifndef {ASSERT_HOOK}_defined
#define {ASSERT_HOOK}_defined
__attribute__((unused)) static __device__ __noinline__ void {ASSERT_HOOK}() {{}}
#undef assert
#define assert(e) ((e) ? static_cast<void>(0) : \\
  ({ASSERT_HOOK}(), __assertfail(#e, __FILE__, __LINE__, __PRETTY_FUNCTION__, sizeof(char))))
#endif
#endif
"""
_OPENING = f"#ifndef {NAME_PREFIX.upper()}"
_BOM = "\ufeff"
_LINE_DIRECTIVE = re.compile(
    r"""(?P<raw>\bR"(\w*)\(.*?(?:\)\2"|\Z))|^[ \t]*#[ \t]*(?:line[ \t]+)?\d+(?P<file>[ \t]+")?""",
    re.MULTILINE | re.DOTALL,
)
_DEFINE = re.compile(r"(?:-D|--define-macro[= ]) *(\w+)(?:=(.*))?")
_SET_BY = "-D "
_LONGEST_VARIANT = 80
_TWIN = "\n// Built again by dap-cuda: "


def program_name(text: str) -> str:
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{NAME_PREFIX}{digest[:16]}.cu"


def twin_of(text: str, key: str) -> str:
    """The same code under another name. `key` is 16 digits."""
    return f"{text}{_TWIN}{key}\n"


def original_of(text: str) -> str:
    original, mark, key = text.rpartition(_TWIN)
    return original if mark and len(key) == 17 else text


def is_program_name(name: str) -> bool:
    return NAME.fullmatch(name) is not None


def tagged(
    text: str,
    is_mapped: bool = True,
    nvcc_folder: str | None = None,
    may_split: Callable[[int], bool] | None = None,
    insertions: Iterable[tuple[int, str]] = (),
) -> str:
    """The text to compile in place of `text`: the same lines, under a name of their own.

    Its own `#line` directives are switched off, but for those that name the file of a generator
    whose text is not mapped. nvcc lists the name as a dependency, so it is given the folder in
    which a file of that name is kept. `may_split` picks the lines for `split_one_liners`.
    The positions of `insertions` do not count a BOM.
    """
    name = program_name(text)
    macro = _macro(name)
    if re.fullmatch(r"[\w./+-]+", nvcc_folder or "", re.ASCII):
        name = f"{nvcc_folder}/{name}"
    body = text.removeprefix(_BOM)
    switched_off = [
        (match.start(), "//")
        for match in _LINE_DIRECTIVE.finditer(body)
        if not (match["raw"] or (match["file"] and not is_mapped))
    ]
    heads = split_one_liners(body, may_split) if may_split else ()
    body = _inserted(body, [*switched_off, *heads, *insertions])
    mark = _BOM if text.startswith(_BOM) else ""
    preamble = _ASSERT_PREAMBLE if nvcc_folder is None and "assert" in text else ""
    default = f'#ifndef {macro}\n#define {macro} "{name}"\n#endif\n'
    return f"{mark}{default}{preamble}#line 1 {macro}\n{body}"


def is_tagged(text: str) -> bool:
    return text.removeprefix(_BOM).startswith(_OPENING)


def name_in_tagged(text: str) -> str:
    found = NAME.search(text)
    return found[0] if found else ""


def variant_options(text: str, options: list[str]) -> list[str]:
    """Puts the macros that the options set for `text` into its name, as if they were a folder.

    One text compiled with different macros then gives frames that can be told apart.
    """
    defines = filter(None, map(_DEFINE.fullmatch, re.split(r"\s+(?=-)", " ".join(options))))
    used = [
        f"{each[1]}={each[2]}" if each[2] else each[1]
        for each in defines
        if re.search(rf"\b{each[1]}\b", text)
    ]
    if not used:
        return []
    variant = re.sub(r"[^\w=,.+ <>:*-]", "?", ", ".join(used), flags=re.ASCII)[:_LONGEST_VARIANT]
    name = program_name(text)
    return [f'-D{_macro(name)}="{_SET_BY}{variant}/{name}"']


def macros_in(file: str) -> str:
    """What `variant_options` put into a file's name."""
    folder = PurePosixPath(file).parent.name
    return folder.removeprefix(_SET_BY) if folder.startswith(_SET_BY) else ""


def _macro(name: str) -> str:
    return name.removesuffix(".cu").upper()


def _inserted(text: str, insertions: list[tuple[int, str]]) -> str:
    parts, copied = [], 0
    for position, piece in sorted(insertions, key=lambda each: each[0]):
        parts += [text[copied:position], piece]
        copied = position
    return "".join([*parts, text[copied:]])
