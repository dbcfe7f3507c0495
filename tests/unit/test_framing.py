import pytest
from hypothesis import given
from hypothesis import strategies as st

from dap_cuda.protocol.framing import Deframer, FramingError, decode, encode


@given(st.lists(st.dictionaries(st.text(), st.text(st.characters()))), st.integers(1, 50))
def test_messages_survive_any_chunking(messages, size):
    stream, deframer = b"".join(map(encode, messages)), Deframer()
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [decode(body) for chunk in chunks for body in deframer.feed(chunk)] == messages


def test_other_headers_are_allowed():
    data = b"Content-Type: x\r\ncontent-length: 2\r\n\r\n{}"
    assert list(Deframer().feed(data)) == [b"{}"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"Content-Length: -1\r\n\r\n", "Content-Length"),
        (b"Content-Length: 999999999\r\n\r\n", "64 MiB"),
        (b"x" * 5000, "4096 bytes"),
    ],
)
def test_bad_headers(data, cause):
    with pytest.raises(FramingError, match=cause):
        list(Deframer().feed(data))
