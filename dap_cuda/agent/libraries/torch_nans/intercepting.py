"""Sends each of PyTorch's ops that computes or copies numbers through a function of ours.

It uses a dispatch key that PyTorch leaves free. Under a `TorchDispatchMode`, some ops would take
other paths and round differently.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple

import torch

_KEY = "TESTING_ONLY_GenericMode"
# They read no element, or only change a tensor's shape or storage.
_NOT_COMPUTING = ("new_", "_new_", "empty", "record_stream", "_record", "lift", "_nested", "_test")
# The registrations last as long as these do.
_libraries: list[Any] = []


class Call(NamedTuple):
    op: Any
    # Such as "add" for `aten.add_.Tensor`.
    name: str
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def run(self) -> Any:
        return self.op(*self.args, **self.keywords)

    def arguments(self) -> list[tuple[Any, Any]]:
        """Each with its entry in the schema."""
        schema = self.op._schema.arguments
        named = [(each, self.keywords[each.name]) for each in schema if each.name in self.keywords]
        return [*zip(schema, self.args), *named]


def start(observe: Callable[[Call], Any]) -> None:
    """For this thread, and the backward passes that it starts. `observe` must run the call."""
    core = torch._C
    key = core._dispatch_key_parse(_KEY)
    keys = core.DispatchKeySet(key)

    def kernel(name: str, overload: str, /, *args: Any, **keywords: Any) -> Any:
        op = _op(name, overload)
        # The call has passed `__torch_function__` already.
        with core._ExcludeDispatchKeyGuard(keys), core.DisableTorchFunction():
            call = Call(op, name.rstrip("_"), args, keywords)
            return call.run() if _is_traced() else observe(call)

    # Ops such as `flex_attention` are dispatched in Python, which knows nothing of the key.
    def compute_keyset(*args: Any, real: Any = torch._ops._compute_keyset, **keywords: Any) -> Any:
        return real(*args, **keywords) - keys

    # Or else `torch.compile` would take these for a part of the program.
    frames = core._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for each in (kernel, compute_keyset):
        frames.set_code_exec_strategy(each.__code__, skip)
    torch._ops._compute_keyset = compute_keyset
    _libraries[:] = every, aten = [core._dispatch_library("IMPL", e, _KEY) for e in ("_", "aten")]
    every.fallback_fallthrough(_KEY)
    for schema in core._jit_get_all_schemas():
        if schema.name.startswith("aten::") and _computes(schema):
            name, overload = schema.name[len("aten::") :], schema.overload_name
            function = functools.partial(kernel, name, overload)
            aten.impl(f"{name}.{overload}".rstrip("."), _KEY, function, False)
    core._dispatch_tls_set_dispatch_key_included(key, True)


def stop() -> None:
    torch._C._dispatch_tls_set_dispatch_key_included(torch._C._dispatch_key_parse(_KEY), False)


@functools.lru_cache(maxsize=None)
def _op(name: str, overload: str) -> Any:
    return getattr(getattr(torch.ops.aten, name), overload or "default")


def _is_traced() -> bool:
    """A tracer or a transform would take our own ops for the program's."""
    core = torch._C
    return bool(
        core._len_torch_dispatch_stack()
        or core._functorch.peek_interpreter_stack()
        or core._is_tracing()
    )


def _computes(schema: Any) -> bool:
    name, core = f"{schema.name}.{schema.overload_name}".rstrip("."), torch._C
    if not core._dispatch_has_kernel(name):
        return False
    if name == "aten::_local_scalar_dense":
        return True
    has = functools.partial(core._dispatch_has_kernel_for_dispatch_key, name)
    # The ops that it is made of come by themselves.
    if has("CompositeImplicitAutograd") and not (has("CUDA") or has("CPU")):
        return False
    text, short = str(schema), schema.name[len("aten::") :]
    given, _, returned = text.rpartition(" -> ")
    is_view = "Tensor(" in returned and not schema.is_mutable
    if is_view or short.startswith(_NOT_COMPUTING) or short.endswith("_like"):
        return False
    if schema.is_mutable and torch.Tag.inplace_view in _op(short, schema.overload_name).tags:
        return False
    return "Tensor" in given.partition("(")[2] and (schema.is_mutable or "Tensor" in returned)
