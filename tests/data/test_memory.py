"""In `memory`, block (1,1) of 8 x 5 threads stands at the marked line."""

import struct

import numpy
import pytest

from tests.data.programs import STATE, evaluated, read_array, read_memory, shown, write_memory

X = numpy.arange(4096, dtype="float32") / 2
X[4000:4003] = numpy.nan, numpy.inf, -numpy.inf
TILE = numpy.arange(3000, 3040, dtype="int32").reshape(5, 8)
# The second and third word of each.
WORDS = {
    "managed": (301, 302),
    "pinned": (401, 402),
    "tile": (3001, 3002),
    "into_tile": (3009, 3010),
    "mine": (100, 200),
    "into_mine": (100, 200),
    "table": (10, 20),
    "into_table": (10, 20),
    "counters": (22, 33),
    "tally": (6, 7),
}


@pytest.fixture
async def memory(stop_in):
    return await stop_in("memory")


async def reference(dap, expression, frame=None):
    return (await evaluated(dap, expression, frame))["memoryReference"]


async def test_every_space_reads_truly(memory):
    for name, words in WORDS.items():
        found = await read_memory(memory, await reference(memory, name), 8, offset=4)
        assert found == (struct.pack("<2i", *words), 0), name
    assert await read_memory(memory, await reference(memory, "opaque"), X.nbytes) == (
        X.tobytes(),
        0,
    )
    assert await read_memory(memory, await memory.value("x"), 16) == (X[:4].tobytes(), 0)


async def test_a_reference_keeps_its_thread(memory):
    mine, tile = await reference(memory, "into_mine"), await reference(memory, "tile")
    await memory.focus(block=[0, 1], thread=[7, 4])
    kernel = memory.stack[-1]
    assert (await read_array(memory, "mine", kernel)).tolist() == [39, 139, 239, 2]
    assert (await read_memory(memory, mine, 16))[0] == struct.pack("<4i", 0, 100, 200, 3)
    assert (await read_memory(memory, tile, 160))[0] == TILE.tobytes()


async def test_unreadable_bytes_are_never_zeros(memory):
    # Live, the host has reserved this address, and cuda-gdb reads it there as zeros.
    far = "(x - (1L << 30))"
    for pointer in ("wild", far):
        assert await read_memory(memory, await reference(memory, pointer), 9000) == (b"", 9000)
        assert "Cannot access" in await memory.refused(
            "evaluate", {"expression": f"{pointer}[0] + 1"}
        )
        (only,) = (await shown(memory, await evaluated(memory, pointer))).values()
        assert only.startswith("<error: Cannot access memory")
        assert "Cannot read" in await memory.refused(
            "cuda/readArray", {"expression": f"{pointer}@4"}
        )
    data, unreadable = await read_memory(memory, await reference(memory, "tile"), 300_000)
    assert data.startswith(TILE.tobytes())
    assert len(data) < 1024
    assert len(data) + unreadable == 300_000
    assert await read_memory(memory, await reference(memory, "mine"), 4, 50_000) == (b"", 4)


async def test_pointer_expands_in_pages_and_a_bad_one_spoils_its_own_row(memory):
    variables = await memory.children(await memory.scope(memory.top))
    *rows, more = (await memory.children(variables["x"])).values()
    assert [float(each["value"]) for each in rows] == X[:100].tolist()
    assert (more["name"], (await shown(memory, more))["[150]"]) == ("[100..]", "75")
    page = await shown(memory, variables["x"], filter="indexed", start=4001, count=2)
    assert page == {"[4001]": "inf", "[4002]": "-inf"}
    assert await memory.value(rows[7]["evaluateName"]) == "3.5"
    table = await memory.children(variables["rows"], start=0, count=3)
    firsts = [(await shown(memory, each))["[0]"] for each in table.values()]
    assert [firsts[0], firsts[1][:7], firsts[2]] == ["0", "<error:", "50"]
    pairs = await memory.children(variables["pairs"])
    assert pairs["weight"]["value"] == "0.5"
    assert (await shown(memory, pairs["[0..]"]))["[2]"] == "{index = 3, weight = 2.5}"


async def test_array_notation(memory):
    whole = await evaluated(memory, "x@1000")
    assert (whole["indexedVariables"], whole["type"]) == (1000, "float [1000]")
    assert await shown(memory, whole, start=999, count=5) == {"[999]": "499.5"}
    part = await shown(memory, await evaluated(memory, "x[100:200]"))
    assert part == {f"[{n}]": f"{n / 2:g}" for n in range(100, 200)}
    assert await memory.value("x[block:block + 2]") == "size=2 {1.5, 2}"
    assert await memory.value("x[0]@3") == "{0, 0.5, 1}"
    assert await memory.value("tile[1:3, 2]") == "size=2 {3010, 3018}"
    for expression, cause in [
        ("x[5:]", "no end"),
        ("tile[2:9]", "the length is 5"),
        ("x[9:2]", "backwards"),
        ("x[0:9:2]", "start:stop"),
        ("opaque@4", "void pointer"),
        ("rank[0:2]", "not an array"),
        ("x[0:nope]", "nope"),
    ]:
        assert cause in await memory.refused("evaluate", {"expression": expression})


async def test_casts_keep_the_memory_space(memory):
    for expression, expected in {
        "((float*)pairs)[3]": "1.5",
        "*(int*)x + ((short*)tile)[2]": "3001",
        "((unsigned*)mine)@2": "size=2 {0, 100}",
        "((const int*)table)[2]": "20",
        "((Pair*)x)[1]": "{index = 1065353216, weight = 1.5}",
        "across ((unsigned*)mine)[1]": "100…131",
    }.items():
        assert await memory.value(expression) == expected
    for base, weight in (("x", "1.5"), ("dynamic", "3.75")):
        pair = await evaluated(memory, f"((Pair*){base})[1]")
        assert (await shown(memory, pair))["weight"] == weight


async def test_dynamic_shared_memory_and_type_names(memory):
    variables = await memory.children(await memory.scope(memory.top))
    values = list((await shown(memory, variables["dynamic"])).values())
    assert [float(each) for each in values[:40]] == [3 + n / 4 for n in range(40)]
    types = [variables[name]["type"] for name in ("x", "rank", "tile", "mine", "rows")]
    assert types == ["float *", "int", "@shared int [5][8]", "@local int [4]", "float **"]
    assert (await evaluated(memory, "table"))["type"] == "@constant int [8]"
    assert (await evaluated(memory, "tally"))["type"] == "@managed int [4]"


async def test_read_array(memory):
    for expression, more, expected in [
        ("x@4096", {}, X),
        ("x", {"shape": [3, 4], "start": 100}, X[100:112].reshape(3, 4)),
        ("x@(2,3,4)", {}, X[:24].reshape(2, 3, 4)),
        ("x[10:20]", {"start": 4}, X[14:20]),
        ("tile", {}, TILE),
        ("tile", {"start": [1, 2], "shape": [3, 4]}, TILE[1:4, 2:6]),
        ("tile[:, 3:5]", {"start": 3, "shape": [4]}, TILE[:, 3:5].ravel()[3:7]),
        ("managed@64", {}, numpy.arange(300, 364, dtype="int32")),
        ("((unsigned char*)table)[4:5]", {}, numpy.array([10], "uint8")),
        ("x@0", {}, X[:0]),
    ]:
        numpy.testing.assert_array_equal(
            await read_array(memory, expression, **more), expected, strict=True
        )
    narrow = {
        "halves": "float16",
        "brains": "bfloat16",
        "e4m3": "float8_e4m3fn",
        "e5m2": "float8_e5m2",
    }
    for name, dtype in narrow.items():
        found = await read_array(memory, f"narrow.{name}@6")
        assert found.dtype.name == dtype
        numpy.testing.assert_array_equal(found.astype(float), [0, 1.5, -2, 2**-6, 448, numpy.nan])
        assert await memory.value(f"narrow.{name}@6") == "size=6 {0, 1.5, -2, 0.015625, 448, nan}"


async def test_limits_and_bad_requests(memory):
    x = await reference(memory, "x")
    for command, arguments, cause in [
        ("readMemory", {"memoryReference": x, "count": 2**25 + 1}, "limit of 32 MiB"),
        ("readMemory", {"memoryReference": "x; shell", "count": 1}, "not a memory reference"),
        ("readMemory", {"memoryReference": "shared:0x0:0:9,0,0:0,0,0", "count": 1}, "finished"),
        ("cuda/readArray", {"expression": "x@10000000"}, "limit of 32 MiB"),
        ("cuda/readArray", {"expression": "x"}, "no length"),
        ("cuda/readArray", {"expression": "pairs@3"}, "not a number"),
        ("cuda/readArray", {"expression": "tile", "shape": [41]}, "has 40 elements"),
        ("cuda/readArray", {"expression": "tile", "start": [1]}, "2 numbers each"),
        ("evaluate", {"expression": "-summary x@1000000000"}, "limit of 256 MiB"),
        ("evaluate", {"expression": "-save only.npy"}, "Write it like"),
    ]:
        assert cause in await memory.refused(command, arguments)


async def test_gpu_memory_is_compared_with_a_file(memory, tmp_path):
    expected = numpy.arange(4000, dtype="float32").reshape(100, 40) / 2
    expected[7, 39] = 0
    numpy.save(path := tmp_path / "expected.npy", expected)
    assert (await memory.console(f"-compare x {path}")).splitlines() == [
        "1 of 4,000 elements differ (0.025%), with rtol=1.3e-06 and atol=1e-05.",
        "First: [7, 39] is 159.5, and the reference has 0.0.",
    ]


async def test_summary_and_npy(memory, tmp_path):
    assert await memory.console("-summary x@4096") == (
        "float32 (4096,): min 0.0 at [0], max 2047.5 at [4095], mean 1023.034, "
        "1 NaN (first at [4000]), 2 Inf (first at [4001]), 1 zero"
    )
    path = tmp_path / "my tile.npy"
    await memory.console(f'-save "{path}" tile')
    assert "exists already" in await memory.refused(
        "evaluate", {"expression": f'-save "{path}" x@2'}
    )
    numpy.testing.assert_array_equal(numpy.load(path), TILE, strict=True)
    assert "as float32" in await memory.console(f"-save {tmp_path}/narrow narrow.e4m3@5")
    assert numpy.load(tmp_path / "narrow.npy").tolist() == [0, 1.5, -2, 2**-6, 448]


async def test_writes_reach_the_kernel(memory, is_live):
    if not is_live:
        arguments = {"memoryReference": await reference(memory, "x"), "data": "AA=="}
        assert "cannot be changed" in await memory.refused("writeMemory", arguments)
        return
    names = ["x", "managed", "pinned", "into_tile", "dynamic", "mine", "table", "counters", "tally"]
    for number, name in enumerate(names, 1):
        data = struct.pack("<f" if name in ("x", "dynamic") else "<i", number)
        assert await write_memory(memory, await reference(memory, name), data, offset=4) == 4
    assert await memory.set_variable(await evaluated(memory, "table"), "[1]", "77") == "77"
    arguments = {"memoryReference": await reference(memory, "x - (1L << 30)"), "data": "AQ=="}
    assert "Nothing was written" in await memory.refused("writeMemory", arguments)
    assert "Cannot access" in await memory.refused("evaluate", {"expression": "x[-(1L << 30)] = 1"})
    await memory.set_breakpoints(STATE.path)
    assert await memory.finish() == 0
    assert memory.output("stdout").split() == ["1", "2", "3", "4", "5", "6", "77", "8", "9"]


@pytest.mark.gpu
async def test_from_the_host(dap, nvcc):
    lines = [{"line": STATE.launch, "condition": "x[3] == 1.5"}, STATE.memory]
    await dap.start({"program": nvcc(STATE), "args": ["memory"]}, {STATE.path: lines})
    assert await dap.halt() == STATE.launch
    for name in ("managed", "pinned", "table", "counters", "tally"):
        found = await read_memory(dap, await reference(dap, name), 8, offset=4)
        assert found == (struct.pack("<2i", *WORDS[name]), 0), name
        assert await dap.value(f"{name}[1]") == str(WORDS[name][0])
    numpy.testing.assert_array_equal(await read_array(dap, "x@4096"), X)
    assert await dap.value("x[100:102]") == "size=2 {50, 50.5}"
    assert await dap.value("rows[2][1]") == "50.5"
    assert await dap.value("narrow.e4m3[4]") == "448"
    variables = await dap.children(await dap.scope(dap.top))
    assert (await shown(dap, variables["x"]))["[3]"] == "1.5"
    assert (await shown(dap, variables["pairs"]))["weight"] == "0.5"
    assert await dap.value("pairs[2]") == "{index = 3, weight = 2.5}"
    assert await dap.value("pairs[1].weight * pairs->index + x[pairs[2].index]") == "3"
    assert await dap.set_variable(variables["pairs"], "index", "9") == "9"
    assert await dap.value("(*pairs).index") == "9"
    assert await dap.value("narrow.halves@3") == "size=3 {0, 1.5, -2}"
    assert (await read_array(dap, "narrow.brains@3")).tolist() == [0, 1.5, -2]
    rows = await dap.children(variables["rows"])
    assert (await shown(dap, rows["[2]"]))["[0]"] == "50"
    assert await read_memory(dap, await reference(dap, "x - (1L << 30)"), 8) == (b"", 8)
    await write_memory(dap, variables["x"]["memoryReference"], struct.pack("<f", 11), 4)
    for number, name in enumerate(["managed", "pinned", "table", "tally"], 12):
        await write_memory(dap, await reference(dap, name), struct.pack("<i", number), 4)
    await dap.console("counters[1] = 16")
    offer = await dap.request("dataBreakpointInfo", {"name": "x[1]", "frameId": dap.top["id"]})
    assert (offer["dataId"].partition(" at ")[0], offer["accessTypes"]) == ("x[1]", ["write"])

    # A reference to shared memory works while a host thread has the focus.
    assert await dap.go() == STATE.memory
    tile = await reference(dap, "tile")
    host = next(each for each in await dap.threads() if each["name"].startswith("Host"))
    main = (await dap.frames(host["id"]))[-1]
    assert await dap.value("managed[1]", main) == "12"
    assert (await read_memory(dap, tile, 160))[0] == TILE.tobytes()
    await dap.set_breakpoints(STATE.path)
    assert await dap.finish() == 0
    assert dap.output("stdout").split() == ["11", "12", "13", "3009", "3", "100", "14", "16", "15"]


@pytest.mark.gpu
async def test_device_variable_is_not_zeros_before_its_module_loads(dap, nvcc):
    await dap.start({"program": nvcc(STATE), "args": ["lanes"], "stopOnEntry": True})
    await dap.halt()
    assert "not loaded yet" in await dap.refused("evaluate", {"expression": "counters[0]"})
