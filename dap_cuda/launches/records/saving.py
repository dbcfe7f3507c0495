"""Writes `record.npz`, which the workers of one job share. docs/recording.md has its format."""

import contextlib
import fcntl
import itertools
import math
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy

from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.launches.records.rows import Array, Rows

VERSION = 1
# No expression begins so.
_HAS = "$has "
_FIXED = {
    **dict.fromkeys(["launch", "$logpoint", "$process"], numpy.zeros(0, "i4")),
    **dict.fromkeys(["block", "thread"], numpy.zeros((0, 3), "i4")),
    "$unfinished": numpy.zeros(0, bool),
}
_NOT_COLUMNS = "$version", "$job", "$logpoints", "$dropped"

Table = dict[str, Array]


def save(
    folder: Path,
    parts: Sequence[Rows],
    specs: Iterable[BreakpointSpec],
    dropped: int,
    job: str,
    process: int,
) -> tuple[Path, int]:
    """Replaces what this process has saved there before. Returns the file and its rows."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with _locked(folder):
        path, earlier = _place_in(folder, job)
        specs = list(dict.fromkeys([*specs, *(each.spec for each in parts)]))
        labels = list(dict.fromkeys([*earlier.get("$logpoints", []), *map(_label, specs)]))
        tables = [_table(each, labels.index(_label(each.spec)), process) for each in parts]
        if earlier:
            others = earlier["$process"] != process
            kept = (each for each in earlier if each not in _NOT_COLUMNS)
            tables.insert(0, {name: earlier[name][others] for name in kept})
        whole = _joined(tables, [_column_name(e) for spec in specs for e in spec.recorded])
        counts = [each for each in earlier.get("$dropped", []) if each[0] != process]
        counts += [(process, dropped)] * bool(dropped)
        whole["$dropped"] = numpy.array(counts, "i8").reshape(-1, 2)
        whole["$logpoints"] = numpy.array(labels, str)
        _write(path, whole | {"$version": numpy.array(VERSION), "$job": numpy.array(job)})
    return path, len(whole["launch"])


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems have no such lock.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _place_in(folder: Path, job: str) -> tuple[Path, Table]:
    """With what the job has there. Another run's file is renamed, and any other left alone."""
    for number in itertools.count():
        path = folder / (f"record-{number}.npz" if number else "record.npz")
        if not os.path.lexists(path):
            break
        if (owner := _job_of(path)) == job:
            with numpy.load(path) as file:
                return path, dict(file)
        if owner:
            older = (folder / f"record-earlier-{each}.npz" for each in itertools.count(1))
            path.rename(next(each for each in older if not os.path.lexists(each)))
            break
    return path, {}


def _job_of(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return ""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("$job.npy") as member:
            return str(numpy.lib.format.read_array(member))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        return ""


def _label(spec: BreakpointSpec) -> str:
    terms = [each for each in (spec.launches, spec.condition) if each not in ("", "1")]
    condition = f" if {' && '.join(terms)}" if terms else ""
    return f"{spec.path}:{spec.line} {'; '.join(spec.recorded)}{condition}"


def _column_name(expression: str) -> str:
    return f"({expression})" if expression in (*_FIXED, *_NOT_COLUMNS) else expression


def _table(rows: Rows, logpoint: int, process: int) -> Table:
    order, count = _order_of(rows), len(rows)
    names = [*map(_column_name, rows.spec.recorded)]
    return {
        **{name: each[order] for name, each in zip(names, rows.values, strict=True)},
        **{_HAS + name: rows.has(at)[order] for at, name in enumerate(names) if rows.unread.any()},
        "launch": rows.launch[order].astype("i4"),
        "block": rows.block.take(order, 0),
        "thread": rows.thread.take(order, 0),
        "$logpoint": numpy.full(count, logpoint, "i4"),
        "$process": numpy.full(count, process, "i4"),
        "$unfinished": numpy.full(count, rows.is_unfinished),
    }


def _order_of(rows: Rows) -> Array:
    keys = [(each, int(each.min()), int(each.max()) + 1) for each in rows.order]
    keys = [(each, low, end) for each, low, end in keys if end > low + 1]
    if math.prod(end - low for _, low, end in keys) >= 2**63:
        return numpy.lexsort([each for each, _, _ in reversed(keys)])
    # One key sorts several times as fast.
    joined = numpy.zeros(len(rows), "i8")
    for each, low, end in keys:
        joined = joined * (end - low) + (each - low)
    return joined.argsort(kind="stable")


def _joined(tables: list[Table], expressions: list[str]) -> Table:
    names = dict.fromkeys([*_FIXED, *(name for each in tables for name in each), *expressions])
    tables, whole = [each for each in tables if len(each["launch"])], {}
    for name in (each for each in names if not each.startswith(_HAS)):
        if name in _FIXED:
            whole[name] = numpy.concatenate([_FIXED[name], *(each[name] for each in tables)])
            continue
        masks = [e.get(_HAS + name, numpy.full(len(e["launch"]), name in e)) for e in tables]
        has = numpy.concatenate([numpy.zeros(0, bool), *masks])
        given = [e[name][mask] for e, mask in zip(tables, masks, strict=True) if mask.any()]
        given = given or [each[name][:0] for each in tables if name in each]
        whole[name] = values = numpy.concatenate(given or [numpy.zeros(0)])
        if not has.all():
            whole[name] = numpy.full(len(has), numpy.nan if values.dtype.kind == "f" else 0)
            whole[name] = whole[name].astype(values.dtype)
            whole[name][has], whole[_HAS + name] = values, has
    return whole


def _write(path: Path, table: Table) -> None:
    """`numpy.savez` would take an expression such as `file` for an argument of its own."""
    descriptor, draft = tempfile.mkstemp(prefix=".record-", dir=path.parent)
    try:
        with open(descriptor, "wb") as file, zipfile.ZipFile(file, "w") as archive:
            for name, values in table.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    numpy.lib.format.write_array(member, values)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
