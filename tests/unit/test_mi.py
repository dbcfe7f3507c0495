import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dap_cuda.gdb.records import GdbBreakpoint, Stop
from dap_cuda.mi.quoting import quote, unescape
from dap_cuda.mi.records import Kind, MalformedRecord, parse_line, values_of

texts = st.text().filter(lambda text: "\0" not in text)
names = st.from_regex(r"[a-z][a-z-]{0,5}", fullmatch=True)
values = st.recursive(
    texts, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3)
)


def render(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}={render(each)}" for name, each in value.items()) + "}"
    return f"[{','.join(map(render, value))}]" if isinstance(value, list) else quote(value)


@given(texts)
def test_quoted_text_is_one_line_and_comes_back(text):
    quoted = quote(text)
    assert not {"\n", "\r", '"'} & set(quoted[1:-1])
    assert unescape(quoted[1:-1]) == text


@given(values)
def test_results_come_back(value):
    assert parse_line(f"7^done,v={render(value)}").results == {"v": value}


@given(st.text(alphabet='{}[]",=a\\ '))
def test_any_answer_is_read_or_called_malformed(noise):
    with contextlib.suppress(MalformedRecord):
        assert isinstance(parse_line(f"^done,v={noise}").results, dict)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "line", "body"]), texts, min_size=1)))
def test_fast_table_reader_agrees_with_pygdbmi(rows):
    body = ",".join(f"Row={render(row)}" for row in rows)
    record = parse_line(f'^done,T={{hdr=[{{width="1"}}],body=[{body}]}}')
    assert record.table() == record.results["T"]["body"] == rows


@pytest.mark.parametrize("line", ['^done,v=["a"', '^done,"text"', "^done,v=" + "[" * 5000])
def test_what_would_hang_or_crash_pygdbmi(line):
    with pytest.raises(MalformedRecord):
        _ = parse_line(line).results


def test_long_stream_record_with_bytes_that_are_not_utf8():
    record = parse_line('~"\\303\\251\\377\\n' + "x" * 1_000_000 + '"')
    assert (record.kind, record.text) == (Kind.CONSOLE, "é\udcff\n" + "x" * 1_000_000)


def test_kinds_and_repeated_keys():
    kinds = [parse_line(line).kind for line in ("*stopped", "=stopped", "exec: cuda-gdb")]
    assert kinds == [Kind.EXEC, Kind.NOTIFY, Kind.OTHER]
    assert parse_line("(gdb) ") is None
    for line, expected in [('*s,r="a"', ["a"]), ('*s,r="a",r="b"', ["a", "b"]), ("*s", [])]:
        assert values_of(parse_line(line).results, "r") == expected


def test_fault_record_keeps_the_faulting_line_apart_from_the_frame():
    line = (
        '*stopped,exception_name="Warp Illegal Address",pc="0xa90",function="fault(float*)",'
        'filename="grid.cu",line="42",reason="signal-received",signal-name="CUDA_EXCEPTION_14",'
        'CudaFocus={device="0",sm="131",warp="0",lane="0",kernel="0",grid="2",blockIdx="(3,0,0)",'
        'threadIdx="(0,0,0)"},frame={addr="0xc40",func="fault",file="grid.cu",line="44"},'
        'thread-id="1"'
    )
    stop = Stop.parse(parse_line(line).results)
    assert (stop.fault_site.line, stop.frame.line, stop.focus.block) == (42, 44, (3, 0, 0))


def test_only_enabled_and_placed_locations_count():
    locations = [
        {"enabled": "n", "addr": "0x95e5", "line": "29"},
        {"enabled": "y", "addr": "<PENDING>"},
        {"enabled": "N", "addr": "0x7f00", "line": "20"},
    ]
    (location,) = GdbBreakpoint.parse({"number": "1", "locations": locations}).locations
    assert (location.line, location.bad_condition) == (20, True)
