"""Which locals are known from a thread's coordinates, in what real NVRTC compiles."""

import io
import struct

import pytest
from cuda.bindings import nvrtc
from elftools.elf.elffile import ELFFile

from dap_cuda.cuda.coordinate_filter import CoordinateFilter
from dap_cuda.gdb.register_use import formulas_at
from dap_cuda.protocol.cuda import Kernel
from tests.unit.test_conditions import admitted

TEXT = """
#define SKIP() skipped += 64
typedef unsigned long long Offset;
__device__ void bump(int& k) { k++; }
extern "C" __global__ void k(int n, float* y) {
  int i = (blockIdx.y * gridDim.x + blockIdx.x) * 80 + threadIdx.z * 40 + threadIdx.y * 10 + threadIdx.x;
  const unsigned lane = i % 80 % 32, warp = i % 80 >> 5;
  Offset offset = (Offset)i * 4;
  int before = i - 1;
  int skipped = i, bumped = i, branched = i, given = i + n, read = y[i];
  char narrow = i;
  float real = i;
  float* pointer = (float*)offset;
  SKIP();
  bump(bumped);
  if (n) branched = 0;
  for (int turn = i; turn < n; turn += 64) y[turn] = lane + warp + offset + before + skipped;
  y[i] = bumped + branched + given + read + narrow + real + *pointer;
}
"""  # noqa: E501


def loaded(cubin):
    """Gives each function an address, as the driver does. Returns one late in the kernel."""
    elf = ELFFile(io.BytesIO(cubin))
    for number, section in enumerate(elf.iter_sections()):
        if section.name.startswith(".text."):
            struct.pack_into("<Q", cubin, elf["e_shoff"] + 64 * number + 16, 0x7F00 + number << 32)
        for each in (
            section.iter_relocations()
            if "rela." in section.name and "debug" in section.name
            else ()
        ):
            symbol = elf.get_section(section["sh_link"]).get_symbol(each["r_info_sym"])
            if symbol["st_info"]["type"] == "STT_FUNC":
                at = elf.get_section(section["sh_info"])["sh_offset"] + each["r_offset"]
                struct.pack_into(
                    "<Q", cubin, at, (0x7F00 + symbol["st_shndx"] << 32) + each["r_addend"]
                )
    kernel = elf.get_section_index(".text.k")
    return (0x7F00 + kernel << 32) + elf.get_section(kernel)["sh_size"] * 3 // 4


@pytest.fixture(scope="module")
def formulas(tmp_path_factory):
    _, program = nvrtc.nvrtcCreateProgram(TEXT.encode(), b"k.cu", 0, [], [])
    assert nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_90", b"-G"]) == (0,)
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    address = loaded(cubin)
    (path := tmp_path_factory.mktemp("formulas") / "k.cubin").write_bytes(cubin)
    return formulas_at(str(path), f".text.k {address:#x}")


def test_only_integers_that_never_change_have_one(formulas):
    assert formulas.keys() == {"i", "lane", "warp", "offset", "before"}


@pytest.mark.parametrize(
    ("condition", "threads"),
    [
        ("i == 321", [321]),
        ("i % 100 == 7 && read > 0", range(7, 480, 100)),
        ("lane == 3 && warp == 2", range(67, 480, 80)),
        ("offset >= 1900", range(475, 480)),
        # Below zero, a formula does not say whether the variable is signed.
        ("before == 9", [0, 10]),
        ("i == 3 || skipped == 64", range(480)),
    ],
)
def test_the_threads_that_are_left_to_test(formulas, condition, threads):
    assert list(admitted(condition, formulas)) == list(threads)


def test_a_grid_of_one_block_may_be_a_larger_cooperative_one(formulas):
    kernel = Kernel(0, "k", 0, 1, "active", (1, 1, 1), (10, 4, 2))
    assert CoordinateFilter("i == 321", kernel, formulas).admits((1, 1, 0))
