"""Any text is read, or refused with a message for the user. Nothing else is raised."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dap_cuda.cuda.coordinates import linear, parse_coordinates, to_mi, unlinear
from dap_cuda.protocol.cuda import Coordinates
from tests.unit.readers import READERS, REFUSALS


@pytest.mark.parametrize("name", READERS)
@settings(deadline=None)
@given(data=st.data())
def test_noise_is_read_or_refused(name, data):
    reader, fragments = READERS[name]
    pieces = st.one_of(*[st.sampled_from(fragments)] * 3, st.characters(codec="utf-8"))
    refusal = "none"
    try:
        reader("".join(data.draw(st.lists(pieces, max_size=40))))
    except REFUSALS as error:
        refusal = str(error)
    assert refusal


numbers = st.none() | st.integers(0, 2**31 - 1)
indices = st.none() | st.lists(st.integers(0, 2**31 - 1), min_size=3, max_size=3)


@given(st.builds(Coordinates, numbers, indices, indices, numbers, numbers, numbers, numbers))
def test_coordinates_come_back(coordinates):
    assert parse_coordinates(to_mi(coordinates)) == coordinates


@given(st.tuples(*[st.integers(1, 1024)] * 3), st.data())
def test_ranks_and_indices_agree(extent, data):
    index = tuple(data.draw(st.integers(0, size - 1)) for size in extent)
    assert unlinear(linear(index, extent), extent) == index
