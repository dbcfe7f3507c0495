"""Random programs from random literals: whatever is mapped is true, and nearly all is mapped."""

import os
import random
from collections import Counter

from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.programs import Program
from dap_cuda.sources.python_file import read_python
from tests.unit.projects import Project

SEEDS = range(int(os.environ.get("DAP_CUDA_SEEDS", "300")))


def check(seed):
    project = Project(random.Random(seed))
    catalog = Catalog([[read_python(*each) for each in project.sources().items()]])
    tally = Counter()
    for text, truth in project.run():
        program, lines = Program(text, catalog), text.split("\n")
        for number, places in enumerate(truth, 1):
            origins = program.origins(number)
            where = f"seed {seed}, line {number}: {lines[number - 1]}"
            is_known = len(origins) == 1 and origins[0].is_sure
            if is_known:
                (origin,) = origins
                assert (origin.literal.path, origin.line) in places, where
                back = program.lines_for(origin.literal, origin.line)
                assert all((origin.literal.path, origin.line) in truth[at - 1] for at in back), (
                    where
                )
                assert back, where
            # A line that is a hole's generated value has a place, but no text there.
            if places and lines[number - 1].strip() not in ("", "a(0);"):
                tally[is_known] += 1
    return tally


def test_each_mapped_line_is_true():
    tally = sum(map(check, SEEDS), Counter())
    assert tally[True] > 0.98 * tally.total()
