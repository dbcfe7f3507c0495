"""Makes one finding of the many records of a bug, and none of a record that may be false."""

import os
from dataclasses import dataclass

from dap_cuda.checks.finding import finding
from dap_cuda.cuda.coordinates import short
from dap_cuda.cuda.faults import Fault
from dap_cuda.cuda.names import qualified_name
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.protocol.cuda import Focus
from dap_cuda.protocol.report import Related
from dap_cuda.sanitizer.bulk_copies import BulkCopies
from dap_cuda.sanitizer.ownership import Ownership
from dap_cuda.sanitizer.records import Access, Record, Site
from dap_cuda.sources.accesses import padded_struct, shared_variable

# In a `Focus`, for all but the block and the thread.
UNKNOWN = -1
_MOST_LIBRARY_KERNELS = 8
_TITLES = {"race": "Race in shared memory", "init": "Read of unset memory"}
_REBUILD = " To see the lines, build with -lineinfo."


@dataclass(frozen=True)
class Finding:
    record: Record
    fault: Fault


def focus_of(access: Access) -> Focus:
    return Focus(UNKNOWN, UNKNOWN, access.block, access.thread, *[UNKNOWN] * 4)


@dataclass(frozen=True)
class _Suspect:
    """What all records with the same stacks have in common. Each list has an entry an access."""

    sites: list[Site]
    # The path and the line that the user sees, or else the function and 0.
    places: list[tuple[str, int]]
    is_users: bool
    # Why it may be no bug.
    doubt: str


class Findings:
    def __init__(
        self,
        places: Places,
        ownership: Ownership,
        bulk_copies: BulkCopies,
        editor: Editor,
        just_my_code: bool,
    ) -> None:
        self._places = places
        self._ownership = ownership
        self.bulk_copies = bulk_copies
        self._editor = editor
        self._just_my_code = just_my_code
        self._suspects: dict[tuple[tuple[Site, ...], ...], _Suspect] = {}
        self._found: set[frozenset[tuple[str, int]]] = set()
        self._in_libraries: dict[str, None] = {}

    def consider(self, record: Record) -> Finding | None:
        stacks = tuple(each.stack for each in record.accesses)
        if stacks not in self._suspects:
            self._suspects[stacks] = self._examine(record)
        suspect = self._suspects[stacks]
        if not suspect.is_users or frozenset(suspect.places) in self._found:
            return None
        if doubt := suspect.doubt or self._unseen_store(record, suspect):
            what, where = _TITLES[record.check].lower(), _at(suspect.places[-1])
            self._editor.warn_once(f"Not counted: a {what} {where}, as {doubt}.")
            return None
        self._found.add(frozenset(suspect.places))
        explain = self._race if record.check == "race" else self._unset_read
        sentence, advice = explain(record, suspect)
        sentence += _REBUILD * any(not each.line for each in suspect.sites)
        related = [
            Related(access.role, path, line, focus_of(access))
            for access, (path, line) in zip(record.accesses, suspect.places, strict=True)
            if line
        ]
        fault = finding(record.check, _TITLES[record.check], f"{sentence} {advice}", None, related)
        return Finding(record, fault)

    def mention_libraries(self) -> None:
        if names := list(self._in_libraries):
            listed, rest = names[:_MOST_LIBRARY_KERNELS], names[_MOST_LIBRARY_KERNELS:]
            listed += [f"{len(rest)} more"] * bool(rest)
            self._editor.say(
                f"Not counted: what compute-sanitizer reported in library code: {', '.join(listed)}"
                '. It is often harmless there. To stop at it, set "justMyCode" to false.'
            )

    def _examine(self, record: Record) -> _Suspect:
        own = list(map(self._ownership.users_site, record.accesses))
        sites = [site or access.stack[0] for site, access in zip(own, record.accesses, strict=True)]
        is_users = any(own) or not self._just_my_code
        if not is_users:
            function = record.accesses[0].stack[-1].function
            self._in_libraries[qualified_name(function) or function] = None
            return _Suspect(sites, [], is_users, "")
        doubt = ""
        if record.check == "race" and any(map(self._ownership.is_tritons, sites)):
            doubt = "it is Triton's compiler that manages shared memory"
        elif record.check == "init" and (name := padded_struct(*self._source(sites[0]))):
            doubt = f"that line copies a whole {name}, and its padding counts as unset"
        return _Suspect(sites, list(map(self._place, sites)), is_users, doubt)

    def _unseen_store(self, record: Record, suspect: _Suspect) -> str:
        if record.check != "init":
            return ""
        who = self.bulk_copies.suspect(record.address, self._source(suspect.sites[0])[0])
        return who and f"{who} may have set it by a bulk copy, which compute-sanitizer can miss"

    def _source(self, site: Site) -> tuple[str, int]:
        return self._places.text_of(site.file), site.line

    def _place(self, site: Site) -> tuple[str, int]:
        place = self._places.locate(site.file, site.line, site.function)
        if path := place.source and (place.source.path or place.source.name):
            return path, place.line
        return qualified_name(site.function), 0

    def _race(self, record: Record, suspect: _Suspect) -> tuple[str, str]:
        (first, second), (write, other) = record.accesses, suspect.sites
        is_python = write.file.endswith(".py")
        other_line = other.line if other.file == write.file else None
        name = shared_variable(*self._source(write), other_line, is_python)
        sentence = (
            f"In block {short(first.block)}, {_thread(first)} writes "
            f"{f'`{name}`' if name else 'shared memory'} {_at(suspect.places[0])} and "
            f"{_thread(second)} {second.role}s the same place {_at(suspect.places[1])}, with no "
            "barrier between them."
        )
        barrier = "syncwarp()" if record.is_in_one_warp else "syncthreads()"
        barrier = f"cuda.{barrier}" if is_python else f"__{barrier}"
        if second.role == "write":
            return sentence, "Let one thread write it, or use an atomic."
        if suspect.places[0] == suspect.places[1]:
            return sentence, f"It needs {barrier}, or an atomic."
        return sentence, f"It needs {barrier}."

    def _unset_read(self, record: Record, suspect: _Suspect) -> tuple[str, str]:
        (access,) = record.accesses
        sentence = (
            f"In block {short(access.block)}, {_thread(access)} reads {record.size} "
            f"byte{'s' * (record.size != 1)} of global memory {_at(suspect.places[0])} that "
            "nothing has set since it was allocated."
        )
        return sentence, "Fill the array first, or read only the part that was set."


def _thread(access: Access) -> str:
    index = short(access.thread)
    return f"thread ({index})" if "," in index else f"thread {index}"


def _at(place: tuple[str, int]) -> str:
    return f"at {os.path.basename(place[0])}:{place[1]}" if place[1] else f"in {place[0]}"
