"""The PTX of a condition in a Numba kernel: it assembles, and it has C's results."""

import shutil
import struct
import subprocess

import pytest

from dap_cuda.agent.libraries.numba_terms import Array, Code, Number, Unsupported
from dap_cuda.control.python_kernels import term_of
from dap_cuda.gdb.locate import find_debugger, tool_path
from tests.unit.ptx_machine import Machine

TABLE = 0x4000
GIVEN = """.reg .b64 i, small, wide, big, d; .reg .b32 v;
mov.b64 i, -7; mov.b64 small, 2147483647; mov.b64 wide, 200; mov.b64 big, -1;
mov.b32 v, 0f3DCCCCCD; mov.b64 d, 0d4004000000000000;"""
NAMES = {
    **{"i": Number("i", "int64"), "small": Number("small", "int32")},
    **{"byte": Number("wide", "uint8"), "big": Number("big", "uint64")},
    **{"v": Number("v", "float32"), "d": Number("d", "float64"), "z": None},
    "table": Array(str(TABLE), "int16", (("2", "6"), ("3", "2"))),
    "table.shape": [Number("wide", "int64")],
}
TRUE = [
    "i / 2 == -3 && i % 4 == -3 && i >> 1 == -4 && (i & 3) == 1 && ~i == 6 && -i == abs(i)",
    "small + 1 < 0 && small + 1l > 0 && byte + byte == 400 && 1 << 31 < 0",
    "threadIdx.x - 1 > 0 && threadIdx.x + i < 0 && big > 5 && i > big - 100 && 0xffffffff == -1",
    "v == 0.1f && v != 0.1 && v * 10 == 1 && d / 2 == 1.25 && d * i < -17",
    "sqrt(d * d) == d && sqrtf(16) == 4 && fabs(i) == 7 && min(i, 3) == i && fmaxf(v, d) == d",
    "table[1, 2] == -5 and table[0][1] == -1 and not table[0, 0] and table.shape[0] == 200",
    "table[i, 0] == 1 || true",
]
FALSE = ["i > 0 && table[i, 0]", "!(d > 2 || z)", "z > 1 && v > 1", "(i < 0) + (d < 0) != 1"]
DOUBTED = ["table[2, 0]", "!table[0, i]", "1 / (i + 7)", "d / 0 < 0", "z == 1", "$launch == 3"]


def module_for(*conditions):
    code, stores = Code(NAMES, True), []
    for condition in conditions:
        for at, each in enumerate(code.truth(term_of(condition))):
            stores.append(f"st.u64 [out+{8 * at}], {code.emit('b64', 'selp.b64', '1', '0', each)};")
    lines = [".reg .b64 out; mov.b64 out, 0;", GIVEN, *code.lines, *stores, "ret;"]
    head = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry guard()\n"
    return head + "{\n" + "\n".join(lines) + "\n}\n"


@pytest.mark.parametrize(
    ("conditions", "expected"), [(TRUE, (1, 1)), (FALSE, (0, 0)), (DOUBTED, (1, 0))]
)
def test_a_guard_holds_wherever_the_condition_may(conditions, expected):
    for condition in conditions:
        # The machine has no division by zero, which on a GPU gives some number.
        text = module_for(condition).replace("div.s64", "add.s64", condition in DOUBTED)
        machine = Machine(text, None)
        machine.write(TABLE, struct.pack("<6h", *range(0, -6, -1)))
        machine.launch("guard", 1)
        assert struct.unpack("<2Q", machine.read(0, 16)) == expected, condition


def test_every_operation_assembles(tmp_path):
    tests = "isnan(v) || isinf(d) || isfinite(i) || -v < abs(d) || max(big, 1) % 3 || v"
    (file := tmp_path / "guard.ptx").write_text(module_for(*TRUE, *FALSE, *DOUBTED, tests))
    tool = shutil.which("ptxas", path=tool_path(find_debugger())) or pytest.skip("needs ptxas")
    subprocess.run([tool, "-arch=sm_90", file, "-o", tmp_path / "guard.cubin"], check=True)


@pytest.mark.parametrize("text", ["table", "table[0]", "z", "i / 2", "v & 1", "table[d, 0]", "010"])
def test_a_record_refuses_what_it_cannot_be_sure_of(text):
    with pytest.raises(Unsupported):
        Code(NAMES, False).recorded(term_of(text))
