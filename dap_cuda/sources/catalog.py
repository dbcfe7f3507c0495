"""The patterns of a set of files, ready to be looked for in compiled texts."""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field

from dap_cuda.sources.literals import Literal, SourceFile
from dap_cuda.sources.patterns import Pattern, Section, sections


@dataclass(eq=False)
class Entry:
    """The sections that read alike. Only their surroundings can tell them apart."""

    patterns: tuple[Pattern, ...]
    sections: list[Section] = field(default_factory=list)


class Catalog:
    def __init__(self, tiers: Iterable[Iterable[SourceFile]]) -> None:
        """`tiers` go from the files that the program surely uses to those that it hardly does."""
        self.files: dict[str, SourceFile] = {}
        self.tiers: dict[str, int] = {}
        for tier, files in enumerate(tiers):
            for file in files:
                self.files.setdefault(file.path, file)
                self.tiers.setdefault(file.path, tier)
        # A template may be filled in by another file, but then its markers do not look like code.
        self._shared_markers = sorted(
            {each for file in self.files.values() for each in file.replaced if _stands_out(each)}
        )
        self._any_capitals = any(file.replaces_anything for file in self.files.values())
        self._entries: dict[Section, Entry] = {}
        self._written: list[Section] = []
        self._places: dict[Section, int] = {}
        entries: dict[tuple[Pattern, ...], Entry] = {}
        for section in self._sections():
            patterns = tuple(each.pattern for each in section.readings)
            entry = entries.setdefault(patterns, Entry(patterns))
            entry.sections.append(section)
            self._entries[section] = entry
            self._places[section] = len(self._written)
            self._written.append(section)
        self._by_word = _by_rarest_word(entries.values())

    def literals(self) -> Iterator[Literal]:
        return (literal for file in self.files.values() for literal in file.literals)

    def entries_for(self, words: Set[str]) -> list[Entry]:
        """Those that a text with these words may hold."""
        keys = sorted(words & self._by_word.keys())
        return list(dict.fromkeys(each for key in ["", *keys] for each in self._by_word[key]))

    def entry_of(self, section: Section) -> Entry:
        return self._entries[section]

    def beyond(self, section: Section, direction: int) -> Iterator[Section]:
        """The sections of the same scope that are written after one, or before it."""
        path, scope = section.literal.path, section.literal.context.scope
        place = self._places[section] + direction
        while (
            0 <= place < len(self._written) and (other := self._written[place]).literal.path == path
        ):
            if other.literal.context.scope == scope:
                yield other
            elif scope:
                return
            place += direction

    def _sections(self) -> Iterator[Section]:
        for literal in self.literals():
            candidates = [*self.files[literal.path].replaced, *self._shared_markers]
            markers = {each for each in candidates if each in literal.value != each}
            longest_first = tuple(sorted(markers, key=lambda each: (-len(each), each)))
            yield from sections(literal, longest_first, self._any_capitals)


def _stands_out(marker: str) -> bool:
    return re.fullmatch(r"\W*_*[A-Z]\w*\W*|\W+\w+\W*|__\w+__", marker) is not None


def _by_rarest_word(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Files each pattern's entry under one word, or under "" if it has none."""
    pairs = [(entry, pattern) for entry in entries for pattern in entry.patterns]
    counts: dict[str, int] = {}
    for _, pattern in pairs:
        for word in pattern.anchors:
            counts[word] = counts.get(word, 0) + 1
    index: dict[str, list[Entry]] = {"": []}
    for entry, pattern in pairs:
        key = min(pattern.anchors, key=counts.__getitem__, default="")
        index.setdefault(key, []).append(entry)
    return index
