"""Which files a replay takes for the kernel's sources, and what their edits make of its text."""

import os
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from dap_cuda.agent import SOURCE_SUFFIXES
from dap_cuda.captures.format import SOURCES, Compile
from dap_cuda.captures.reading import Opened
from dap_cuda.errors import UserError
from dap_cuda.jit.snapshots import Snapshots, read_source
from dap_cuda.sources.c_file import read_c
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.programs import Program
from dap_cuda.sources.python_file import read_python
from dap_cuda.sources.revising import revised

_LEAST_LIKENESS = 0.5
_NOT_COMPILED = "Only a kernel string can be compiled again in a replay, so the captured code runs"


@dataclass(frozen=True)
class Chosen:
    # What stands before the path of each source: the folder of the copies, or "".
    root: str
    # Sentences that say what runs.
    remark: str
    # The texts to compile in place of the captured ones.
    edited: list[str] = field(default_factory=list)


def choose_sources(opened: Opened) -> Chosen:
    """The copies if one is edited, and else the originals if they are all here and can be used."""
    sources, compile = opened.capture.sources, opened.capture.compile
    copies = str(opened.folder / SOURCES)
    if changed := _changed(opened, copies):
        if compile:
            return _with_edits(opened, compile, copies, changed)
        return Chosen(copies, f"{_said(changed)} {_NOT_COMPILED}, and its lines may not match.")
    shown = f" The sources are the copies in {copies}." * bool(sources)
    if not all(_is_version_of(opened, each) for each in sources):
        return Chosen(copies, f"It runs as it was captured.{shown}")
    if not (changed := _changed(opened, "")):
        return Chosen("", "It runs as it was captured.")
    if compile is None:
        return Chosen(copies, f"{_said(changed)} {_NOT_COMPILED}.{shown}")
    try:
        return _with_edits(opened, compile, "", changed)
    except UserError as error:
        return Chosen(copies, f"{error} It runs as it was captured.{shown}")


def _changed(opened: Opened, root: str) -> list[str]:
    sources = opened.capture.sources
    return [root + each for each in sources if read_source(root + each) != opened.text_of(each)]


def _is_version_of(opened: Opened, path: str) -> bool:
    """A capture from elsewhere may name any file, and another project may have that path here."""
    if not (path.endswith((*SOURCE_SUFFIXES, ".hh", ".hxx")) and os.path.isfile(path)):
        return False
    old, new = (each.split("\n") for each in (opened.text_of(path), read_source(path)))
    # An edit may have left a Python file unreadable, which is said later.
    return new == [""] or SequenceMatcher(None, old, new).quick_ratio() >= _LEAST_LIKENESS


def _with_edits(opened: Opened, compile: Compile, root: str, changed: list[str]) -> Chosen:
    now = {path: Snapshots().read(path) for path in changed}
    for file in (each for each in now.values() if each.problem):
        raise UserError(f"Cannot read {file.path}: {file.problem}.")
    before = [_as_captured(root + each, opened.text_of(each)) for each in opened.capture.sources]
    programs = [Program(each, Catalog([before])) for each in compile.texts]
    try:
        texts = [revised(each, now) for each in programs]
    except UserError as error:
        why = str(error).partition(" Restart the program")[0]
        raise UserError(f"{why} A replay runs no Python, so that edit cannot be used.") from None
    if texts == compile.texts and all(each.endswith(".py") for each in changed):
        return Chosen(root, f"{_said(changed)} The kernel's text is the same as at the capture.")
    return Chosen(root, f"{_said(changed)} The edited text runs.", texts)


def _as_captured(path: str, text: str) -> SourceFile:
    try:
        return read_python(path, text) if path.endswith(".py") else read_c(path, text)
    except (SyntaxError, UnicodeError) as error:
        raise UserError(f"The capture's {path} is not valid Python ({error}).") from None


def _said(changed: list[str]) -> str:
    return f"{', '.join(changed)} {'have' if changed[1:] else 'has'} changed since the capture."
