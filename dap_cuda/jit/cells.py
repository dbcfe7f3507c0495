"""A notebook's cells. Each edit leaves another file, often with the same kernel string in it."""

from collections import defaultdict

from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.literals import SourceFile


class CellOrder:
    def __init__(self) -> None:
        # With the one that was run last at the end.
        self._paths: dict[str, None] = {}
        self._ranked: tuple[Catalog, list[str], Catalog] | None = None

    def note_run(self, path: str) -> None:
        self._paths.pop(path, None)
        self._paths[path] = None

    def ranked(self, catalog: Catalog) -> Catalog:
        """The same files, where a cell wins each tie with those that were run before it."""
        earlier = [path for path in reversed(self._paths) if path in catalog.files][1:]
        if not earlier:
            return catalog
        if self._ranked is None or self._ranked[:2] != (catalog, earlier):
            ages = {path: age for age, path in enumerate(earlier, 1)}
            tiers: dict[tuple[int, int], list[SourceFile]] = defaultdict(list)
            for path, file in catalog.files.items():
                tiers[catalog.tiers[path], ages.get(path, 0)].append(file)
            self._ranked = catalog, earlier, Catalog(tiers[key] for key in sorted(tiers))
        return self._ranked[2]
