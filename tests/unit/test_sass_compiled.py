"""Tracing addresses through what the real compiler makes for each architecture."""

import functools
import json
import random
import shutil
import struct
import subprocess
import tempfile

import pytest

from dap_cuda.demo.gather import compile_kernel
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.sass.flow import Function
from dap_cuda.sass.instructions import Instruction
from dap_cuda.sass.trace import Trace

# Where a kernel's parameters begin in constant bank 0.
PARAMETERS = {
    **dict.fromkeys([75, 80, 86, 87, 89], 0x160),
    90: 0x210,
    **dict.fromkeys([100, 103, 110, 120, 121], 0x380),
}
WORD = 2**32
# Each kernel stores to this place, whose address is given by the function beside it.
STORES = {
    "p[i]": lambda p, i, **_: p + 4 * i,
    "p[i + n]": lambda p, i, n, **_: p + 4 * (i + n),
    "p[(unsigned)n]": lambda p, n, **_: p + 4 * (n % WORD),
    "p[w]": lambda p, w, **_: p + 4 * w,
    "*(p - w + i)": lambda p, w, i, **_: p - 4 * w + 4 * i,
    "(p + i)[-3]": lambda p, i, **_: p + 4 * i - 12,
    "(p + i)[-0x12345678]": lambda p, i, **_: p + 4 * (i - 0x12345678),
    "(p + i)[0x23456789ll]": lambda p, i, **_: p + 4 * (i + 0x23456789),
    "(p + i)[0x123456789ll]": lambda p, i, **_: p + 4 * (i + 0x123456789),
    "p[(long long)i * n + 7]": lambda p, i, n, **_: p + 4 * (i * n + 7),
    "p[w * i + n]": lambda p, w, i, n, **_: p + 4 * (w * i + n),
    "p[(w + i) * (w - n)]": lambda p, w, i, n, **_: p + 4 * (w + i) * (w - n),
    "p[(w + i) >> 5]": lambda p, w, i, **_: p + 4 * (w + i >> 5),
    "p[(i & 31) << 4]": lambda p, i, **_: p + 64 * (i & 31),
    'int h; asm("mul.hi.s32 %0, %1, %2;" : "=r"(h) : "r"(i), "r"(n)); p[h]': lambda p, i, n, **_: (
        p + 4 * (i * n >> 32)
    ),
    "((float3*)p)[i].z": lambda p, i, **_: p + 12 * i + 8,
    "*(float*)((char*)q + w + i * 4)": lambda q, w, i, **_: q + w + 4 * i,
    "EITHER(i > n, p + i, q)": lambda p, q, i, n, **_: p + 4 * i if i > n else q,
    "EITHER(w < i, p, q + i)": lambda p, q, i, w, **_: p if w < i else q + 4 * i,
    "EITHER((size_t)w >= i, p, q)": lambda p, q, i, w, **_: p if w % WORD**2 >= i else q,
    "EITHER(w + i != 0, p, q)": lambda p, q, i, w, **_: p if w + i else q,
}
# With -G, `?:` on pointers is a branch, where a trace ends.
PICK = r"""
#define EITHER(c, a, b) float* r; asm("{.reg .pred t; setp.ne.s32 t, %3, 0; " \
  "selp.b64 %0, %1, %2, t;}" : "=l"(r) : "l"(a), "l"(b), "r"((int)(c))); *r
"""
KERNEL = """
extern "C" __global__ void k%d(float* p, float* q, long long w, int n) {
  int i = blockIdx.x * 256 + threadIdx.x;
  %s = 1;
}"""


@functools.cache
def compiled(architecture, options):
    source = PICK + "".join(KERNEL % each for each in enumerate(STORES))
    return machine_code(source, architecture, options)


def machine_code(source, architecture, options):
    search = tool_path(find_debugger())
    with tempfile.NamedTemporaryFile() as module:
        module.write(compile_kernel(source, [b"-arch=sm_%d" % architecture, *options]))
        module.flush()
        command = [shutil.which("cuobjdump", path=search), "--dump-sass", module.name, "-json"]
        listing = subprocess.run(command, env={"PATH": search}, capture_output=True, check=True)
    return {
        function["function-name"]: [
            Instruction.parse(
                16 * at, " ".join(each.get(key, "") for key in ("predicate", "opcode", "operands"))
            )
            for at, each in enumerate(function["sass-instructions"])
        ]
        for function in json.loads(listing.stdout)[1]
    }


def evaluate(term, bank, special, known):
    if term not in known:
        inputs = [evaluate(each, bank, special, known) for each in term.inputs]
        if None in inputs:
            value = None
        elif term.formula:
            value = term.formula(*inputs)
        else:
            value = bank.get(inputs[0]) if term.bank == 0 else special.get(term.special_register)
        known[term] = None if value is None else value % WORD
    return known[term]


@pytest.mark.parametrize("options", [(b"-G",), ()], ids=["debug", "optimised"])
@pytest.mark.parametrize("architecture", PARAMETERS)
def test_each_address_is_traced_to_its_true_value(architecture, options):
    kernels, wrong = compiled(architecture, options), {}
    chance = random.Random(0)
    for number, (place, address_of) in enumerate(STORES.items()):
        code = kernels[f"k{number}"]
        (store,) = (each for each in code if each.access and each.access.verb == "write")
        halves = Trace(Function(code).history(store.address)).address(store)
        for _ in range(30):
            block, thread = chance.randrange(2**20), chance.randrange(256)
            i = 256 * block + thread
            p, q = chance.randrange(2**47), chance.randrange(2**47)
            w = chance.choice([chance.randrange(-(2**40), 2**40), -i, i, i - 1, i + WORD])
            n = chance.randrange(-(2**29), 2**29)
            words = struct.unpack("7I", struct.pack("QQqi", p, q, w, n))
            bank = {PARAMETERS[architecture] + 4 * at: word for at, word in enumerate(words)}
            special, known = {"SR_CTAID.X": block, "SR_TID.X": thread}, {}
            low, high = (evaluate(each, bank, special, known) for each in halves)
            if None in (low, high):
                wrong[place] = "unknown"
            elif high * WORD + low != address_of(p=p, q=q, w=w, n=n, i=i) % WORD**2:
                wrong[place] = "false"
    assert not wrong
