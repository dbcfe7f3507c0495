"""The methods of cooperative groups and tensor accessors, as C that is right in every thread."""

import re

from dap_cuda.gdb import type_names

_ACCESSOR = re.compile(r"(?:\w+::)*(?:GenericPacked)?TensorAccessor<.*>")
_THREAD = "((unsigned)((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x))"
_THREADS = "((unsigned)(blockDim.x * blockDim.y * blockDim.z))"
_BLOCK = "(((unsigned long long)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x)"
_BLOCKS = "((unsigned long long)gridDim.x * gridDim.y * gridDim.z)"


def accessor_rank(type: str) -> int:
    """0 for any other type."""
    name = type_names.unqualified(type)
    arguments = type_names.template_arguments(name) if _ACCESSOR.fullmatch(name) else []
    ranks = (re.fullmatch(r"(?:\([\w ]+\))?(\d+)[uUlL]*", each) for each in arguments)
    return next((int(each[1]) for each in ranks if each), 0)


def accessor_element(whole: str, indices: list[str]) -> str:
    offsets = (f"{whole}.strides_[{axis}] * ({index})" for axis, index in enumerate(indices))
    return f"{whole}.data_[{' + '.join(offsets)}]"


def method(type: str, whole: str, name: str, arguments: list[str]) -> str | None:
    if not (rank := accessor_rank(type)):
        return None if arguments else _group(type, whole).get(name.replace("num_threads", "size"))
    if name in ("size", "stride") and len(arguments) == 1:
        # Out of bounds, the array's neighbour would be read. The container's own way refuses it.
        is_outside = re.fullmatch(r"-?\d+", arguments[0]) and int(arguments[0]) not in range(rank)
        return None if is_outside else f"{whole}.{name}s_[{arguments[0]}]"
    return f"{whole}.data_" if name == "data" and not arguments else None


def _group(type: str, whole: str) -> dict[str, str]:
    name = re.sub(r"^(?:\w+::)+", "", type_names.unqualified(type))
    stored = f"{whole}._data.coalesced"
    meta = {f"meta_group_{each.lower()}": f"{stored}.metaGroup{each}" for each in ("Rank", "Size")}
    if name == "thread_block":
        shape = dict.fromkeys(["group_dim", "dim_threads"], "blockDim")
        indices = {"group_index": "blockIdx", "thread_index": "threadIdx"}
        return {"thread_rank": _THREAD, "size": _THREADS, **indices, **shape}
    if name == "grid_group":
        blocks = {"block_rank": _BLOCK, "num_blocks": _BLOCKS, "block_index": "blockIdx"}
        threads = {"thread_rank": f"{_BLOCK} * {_THREADS} + {_THREAD}"}
        return {"size": f"{_BLOCKS} * {_THREADS}", "dim_blocks": "gridDim", **threads, **blocks}
    if name == "coalesced_group":
        rank = f"(unsigned)std::popcount({stored}.mask & (1u << {_THREAD} % 32) - 1)"
        return {"thread_rank": rank, "size": f"(unsigned)std::popcount({stored}.mask)", **meta}
    if not (tile := re.fullmatch(r"thread_block_tile<(?:\([\w ]+\))?(\d+)[uU]?, ?(.*?) ?>", name)):
        return {}
    size = f"{tile[1]}u"
    if parent := _group(tile[2], whole):
        meta["meta_group_rank"] = f"({parent['thread_rank']}) / {size}"
        meta["meta_group_size"] = f"(({parent['size']}) + {size} - 1) / {size}"
    elif int(tile[1]) > 32:
        meta = {}
    return {"thread_rank": f"{_THREAD} % {size}", "size": size, **meta}
