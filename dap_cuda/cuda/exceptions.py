"""What each of cuda-gdb's GPU exceptions means, by its name there in lower case."""

HOST_ACCESS = "invalid managed memory access"

_NOT_ALLOCATED = "A thread read or wrote memory that is not allocated to the GPU"
_MISALIGNED = "A thread used an address that is not aligned for its type"
_STACK = "A thread ran out of stack, by deep recursion or large local arrays"
_NO_CODE = "A thread jumped to an address that holds no code, as a bad function pointer does"
_BAD_CODE = "Either the machine code is corrupt, or a bad function pointer led into data"

# In these, the address that some lane gave to the instruction is what was wrong.
_BAD_ADDRESSES = {
    "warp illegal address": _NOT_ALLOCATED,
    "device illegal address": _NOT_ALLOCATED,
    "lane illegal address": _NOT_ALLOCATED,
    "warp mmu fault": (
        "A thread used memory that is not mapped for the GPU, or not for that kind of access"
    ),
    "warp misaligned address": _MISALIGNED,
    "lane misaligned address": _MISALIGNED,
    "warp out of range address": "A thread reached past the end of its shared or local memory",
    "warp invalid address space": "A thread used memory that the instruction cannot work on",
    "warp illegal instruction": "A thread ran an invalid instruction, or gave one a wild address",
}
_OTHERS = {
    "device unknown exception": "The GPU failed in a way that this cuda-gdb has no name for",
    "warp assert": "An assert() in device code failed",
    HOST_ACCESS: (
        "A host thread used managed memory while the GPU had it. Synchronize with the kernel "
        "first, or attach the memory to a stream"
    ),
    "warp user stack overflow": _STACK,
    "lane user stack overflow": _STACK,
    "warp hardware stack overflow": _STACK,
    "device hardware stack overflow": _STACK,
    "warp api stack error": "A thread went past the limit of its call stack",
    "warp stack canary": "A thread wrote past a local array, over the guard value on its stack",
    "warp invalid pc": _NO_CODE,
    "warp pc overflow": _NO_CODE,
    "warp misaligned pc": (
        "A thread jumped into the middle of an instruction, as a bad function pointer does"
    ),
    "warp illegal instruction encoding": f"A thread ran bytes that are no instruction. {_BAD_CODE}",
    "warp illegal instruction parameter": "A thread gave an instruction an operand that it forbids",
    "warp misaligned register": f"An instruction named a misaligned register. {_BAD_CODE}",
    "warp out of range register": "An instruction named a register that its warp does not have",
    "warp illegal constant address access": "A thread read constant memory at an invalid address",
    "warp call requires newer driver": "A thread made a call that needs a newer NVIDIA driver",
    "warp barrier arrival mismatch": (
        "More threads arrived at an mbarrier (cuda::barrier) than it was set up to expect, or one "
        "arrived while it was locked"
    ),
    "cluster out of range address": (
        "A thread reached past the end of the shared memory of a block in its cluster"
    ),
    "cluster target block not present": (
        "A thread used the shared memory of a block that is not in its cluster, has not started or "
        "has exited"
    ),
    "warp block not present": (
        "A thread's cluster operation or barrier needs a block that has not started or has exited"
    ),
    "warp shared memory issue": (
        "An access to a cluster's shared memory met an error that the GPU could not correct"
    ),
    "warp tensor memory access check": "A thread used tensor memory that is not allocated to it",
    "warp tensor memory leak": "A block ended without freeing its tensor memory",
    "warp tma syscall": "An operation of the Tensor Memory Accelerator (TMA) failed",
    "non migratable system scoped atomic access": (
        "A thread used a system-scope atomic on memory that cannot be moved to the GPU"
    ),
    "lane syscall error": "A call into the driver from device code failed, such as a bad free()",
}
# By their numbers in cudadebugger.h, for a dump that cuda-gdb cannot read by itself.
_NAMES = {
    4: "Warp Illegal Instruction",
    5: "Warp Out of range Address",
    6: "Warp Misaligned Address",
    7: "Warp Invalid Address Space",
    10: "Device Illegal Address",
    14: "Warp Illegal Address",
    17: "Cluster Out of range Address",
    18: "Cluster target block not present",
    30: "Warp MMU Fault",
}


def name_of(number: int) -> str:
    """Only those that a warp can outrun, which are of memory."""
    return _NAMES.get(number, f"Exception {number}")


def key_of(name: str) -> str:
    """Up to 13.0, cuda-gdb writes "Out-of-range"."""
    return name.lower().replace("-", " ")


def meaning(name: str) -> str:
    return (_BAD_ADDRESSES | _OTHERS).get(key_of(name), f"The GPU raised the exception '{name}'")


def may_be_bad_address(name: str) -> bool:
    return key_of(name) not in _OTHERS
