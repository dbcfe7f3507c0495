"""What is said of each GPU exception."""

import re
import subprocess

import pytest

from dap_cuda.cuda import exceptions, faults
from dap_cuda.gdb.locate import find_debugger
from dap_cuda.gdb.records import Stop


def test_each_exception_that_cuda_gdb_knows_is_explained():
    command = [find_debugger(), "-nx", "-batch", "-ex", "info signals"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    names = re.findall(r"^CUDA_EXCEPTION_\d+\s+(?:(?:Yes|No)\s+){3}(.+)", listing, re.M)
    assert len(names) > 15
    assert not [name for name in set(names) - {"Deprecated"} if name in exceptions.meaning(name)]


@pytest.mark.parametrize(
    ("name", "words", "is_of_an_address"),
    [
        ("Warp Out-of-range Address", "past the end of its shared or local", True),
        ("Warp MMU Fault", "not mapped for the GPU", True),
        ("Warp Barrier Arrival Mismatch", "More threads arrived at an mbarrier", False),
        ("Warp Illegal Instruction Encoding", "no instruction", False),
        ("Warp Misaligned PC", "middle of an instruction", False),
        ("Cluster out of range address", "a block in its cluster", False),
        ("Warp TMA Syscall", "Tensor Memory Accelerator", False),
        ("Warp Not Yet Invented", "raised the exception 'Warp Not Yet Invented'", True),
    ],
)
def test_meanings(name, words, is_of_an_address):
    assert words in faults.gpu_fault(name, "block 0 thread 0", None).explanation
    assert exceptions.may_be_bad_address(name) == is_of_an_address


def test_a_bad_use_of_managed_memory_is_the_hosts():
    fault = faults.gpu_fault("Invalid Managed Memory Access", None, None)
    assert fault.explanation.startswith("A host thread used managed memory")
    assert "gone" not in fault.explanation
    assert "GPU fault" not in fault.title


def test_the_drivers_message_is_passed_on():
    stop = Stop.parse({"exception_name": "Warp TMA Syscall", "message": "Bad tensor map.\n"})
    fault = faults.gpu_fault(stop.meaning, "block 0 thread 0", None)
    assert fault.with_message(stop.message).explanation.endswith("says: Bad tensor map.")
    assert fault.with_message(Stop.parse({}).message) == fault
