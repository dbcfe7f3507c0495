import pytest
from hypothesis import given
from hypothesis import strategies as st

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.verdicts import Evidence, Finding, LaneGroup, name_culprits
from dap_cuda.sass.flow import Function
from dap_cuda.sass.instructions import Access, Instruction
from dap_cuda.sass.trace import Trace


def code(text):
    return [Instruction.parse(16 * at, line) for at, line in enumerate(text.split(";"))]


def address_in(text, registers):
    """That of the last instruction, given the registers before the first."""
    *history, access = code(text)
    # Copies keep the first values where the code cannot overwrite them.
    copies = code(";".join(f"MOV R{20 + at},{name}" for at, name in enumerate(registers)))
    trace = Trace(copies + history)
    words = enumerate(registers.values())
    known = {trace.registers[f"R{20 + at}"]: word & 0xFFFFFFFF for at, word in words}

    def value(term):
        if term in known or not term.formula:
            return known.get(term)
        inputs = [value(each) for each in term.inputs]
        return None if None in inputs else term.formula(*inputs) & 0xFFFFFFFF

    low, high = map(value, trace.address(access))
    return None if None in (low, high) else high << 32 | low


# Each is what a compiler makes of `R2:R3 + 4 * (long)R0`.
@pytest.mark.parametrize(
    "text",
    [
        "IMAD.WIDE R4,R0.reuse,0x4,R2; LDG.E R4,desc[UR4][R4.64]",
        "IMAD.WIDE R4,R0,0x4,R2; LDG.E.SYS R4[R4]",
        "SHF.R.S32.HI R5,RZ,0x1f,R0; SHF.L.U64.HI R5,R0,0x2,R5; SHF.L.U32 R4,R0,0x2,RZ;"
        "IADD3 R4,P0,R2,R4,RZ; IADD3.X R5,R3,R5,RZ,P0,!PT; ST.E desc[UR4][R4.64],R6",
        "SHF.R.S32.HI R7,RZ,0x1f,R0; LEA R4,P1,R0,R2,0x2; LEA.HI.X R5,R0,R3,R7,0x2,P1;"
        "STG.E [R4.64],R6",
        "IMAD.WIDE R4,R0,0x4,R2; IADD3 R4,P0,PT,R4,0x10,RZ; IMAD.X R5,RZ,RZ,R5,P0;"
        "LDG.E R4,[R4.64+-0x10]",
        "IMAD.WIDE R6,R0,-0x4,RZ; IADD3 R4,P0,-R6,R2,RZ; IMAD.X R5,R3,0x1,~R7,P0; ST.E [R4.64],R6",
    ],
)
@given(base=st.integers(0, 2**64 - 1), index=st.integers(-(2**31), 2**31 - 1))
def test_addresses_are_computed_as_the_gpu_does(text, base, index):
    found = address_in(text, {"R0": index, "R2": base, "R3": base >> 32})
    assert found == (base + 4 * index) % 2**64


@pytest.mark.parametrize(
    "text",
    [
        "MOV R2,0x0; LD.E R4,[R2.64]",
        "IMAD.HI.U32 R2,R0,R0,R2; LD.E R4,[R2.64]",
        "MOV.64 R2,0x0; LD.E R4,[R2.64]",
        "IADD.64 R2,R2,R8; LD.E R4,[R2.64]",
        "@P3 MOV R2,R0; LD.E R4,[R2.64]",
        "CS2R R2,SR_CLOCKLO; MOV R2,R0; LD.E R4,[R2.64]",
        "CALL.ABS.NOINC 0x0; LD.E R4,[R2.64]",
    ],
)
def test_what_is_not_known_stays_unknown(text):
    assert address_in(text, {"R0": 1, "R2": 2, "R3": 3}) is None


def test_instructions():
    load, atomic, shuffle, matrix = code(
        "@!P1 LDS.128 R8[R0.X16+0x400]; ATOMG.E.ADD.F16x2.RN PT,R4,desc[UR4][R4.64],R6;"
        "SHFL.BFLY P2,R3,R0,0x1,0x1f; HMMA.16816.F32 R4,R8,R12,R4"
    )
    assert (load.guard, load.access) == ("!P1", Access("read", "shared", 16, "R0.X16+0x400"))
    assert load.writes == ("R8", "R9", "R10", "R11")
    assert (atomic.access.size, atomic.writes) == (4, ("R4",))
    assert (shuffle.writes, matrix.writes) == (("P2", "R3"), None)


def test_a_256_bit_load_may_overwrite_anything():
    (load,) = code("LDG.E.ENL2.256.CONSTANT R16,R12,desc[UR4][R12.64]")
    assert (load.access.size, load.writes) == (32, None)


def test_a_relative_call_may_be_a_jump():
    loop = "NOP; @!P0 CALL.REL.NOINC 0x30; BRA 0x0;"
    function = Function(code(f"{loop} @P0 BRA 0x50; STG.E [R8.64],R15; NOP; EXIT"))
    assert not function.route(0x40, 0x50).is_certain


def test_nothing_is_certain_around_a_jump_table():
    function = Function(code("NOP; ST.E [R2.64],R0; NOP; @P0 BRX R10 -0x40; MOV R2,R5; EXIT"))
    route = function.route(0x10, 0x20)
    assert (route.is_certain, route.overwritten, function.history(0x10)) == (False, {"R2"}, [])


def test_routes():
    function = Function(code("NOP; @P0 BRA 0x40; ST.E [R2.64],R0; MOV R2,R5; BSYNC B0; EXIT"))
    assert function.route(0x20, 0x30).is_certain
    assert not function.route(0x20, 0x40).is_certain
    assert function.route(0x20, 0x50).may_rejoin
    assert function.route(0x20, 0x10) is None
    assert [each.address for each in function.history(0x20)] == [0, 0x10]
    assert function.history(0x40) == []


@pytest.mark.parametrize(
    ("parties", "may_have_left", "named"),
    [
        (["!.B?B"], True, "BB"),
        (["!.D."], False, "D"),
        (["!.D."], True, ""),
        (["!.HH"], True, ""),
        (["!?"], False, "?"),
        (["!.DD"], False, ""),
        (["!.D?"], False, ""),
        (["!..?"], False, ""),
        (["!.HH"], False, "HH"),
        (["!.HB"], False, "B"),
        ([".BB", "BE"], False, "BB"),
        ([".BB", "BE"], True, ""),
        ([".B", "B"], False, ""),
        (["!.D", "?"], False, ""),
    ],
)
def test_only_what_is_proved_is_named(parties, may_have_left, named):
    """A party that is sure to have run the instruction starts with `!`."""
    findings = dict(zip(".BDH?E", Finding, strict=True))
    lanes = {
        letter: Evidence(GpuKey(0, (0, 0, 0), (0, 0, 0)), each) for letter, each in findings.items()
    }
    parties = [LaneGroup([lanes[c] for c in each.lstrip("!")], each[0] == "!") for each in parties]
    assert name_culprits(parties, may_have_left) == [lanes[letter] for letter in named]
