"""Notes the op that makes a NaN, follows it from tensor to tensor, and tells of it if it is kept.

Correct code makes NaNs and masks them, so making one is no finding.
"""

from __future__ import annotations

import atexit
import contextlib
import sys
from dataclasses import asdict, dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import torch

from ... import link
from ...checks_format import OpNan
from ..callers import Line
from . import intercepting, places, tensors
from .intercepting import Call

# Their results hold a NaN only if an argument did, or if it is a constant.
_COPYING = {
    *("_to_copy", "_unsafe_view", "cat", "clone", "constant_pad_nd", "copy", "flip", "repeat"),
    *("embedding", "gather", "index", "index_copy", "index_fill", "index_select", "roll", "stack"),
    *("fill", "masked_fill", "masked_scatter", "masked_select", "tril", "triu", "where", "zero"),
    *("abs", "clamp", "clamp_max", "clamp_min", "nan_to_num", "neg", "relu", "threshold_backward"),
    *("select_backward", "slice_backward", "_foreach_copy", "_foreach_zero"),
}
_MOST_MIXED = 4
_ITEM = "_local_scalar_dense"
# After this, `GradScaler` skips the step if a gradient has overflowed.
_SCALER = "_amp_foreach_non_finite_check_and_unscale"


@dataclass
class _Trace:
    """Shared by the tensors that one NaN has spread to."""

    nan: OpNan
    is_from_backward: bool
    is_dropped: bool = False
    is_settled: bool = False


class Follower:
    def __init__(self) -> None:
        # By storage, with the dtype. Its NaNs may have been overwritten, so the values decide.
        self._traces: WeakKeyDictionary[Any, tuple[_Trace, Any]] = WeakKeyDictionary()
        self._told: set[tuple[Line | None, str]] = set()
        self._untested: set[str] = set()
        atexit.register(self._at_exit)

    def run(self, call: Call) -> Any:
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return call.run()
        carried: list[tuple[Any, _Trace]] = []
        try:
            carried = self._carried_into(call) if self._traces else []
        except Exception as error:
            self._note_untested(call, error)
        result = call.run()
        try:
            self._look_at(call, result, carried)
        except Exception as error:
            self._note_untested(call, error)
        return result

    def _note_untested(self, call: Call, error: Exception) -> None:
        if call.name not in self._untested:
            self._untested.add(call.name)
            link.ask("untested_op", op=call.name, error=str(error).partition("\n")[0])

    def _trace_of(self, tensor: Any) -> _Trace | None:
        known = self._traces.get(tensor.untyped_storage())
        return known[0] if known else None

    def _carried_into(self, call: Call) -> list[tuple[Any, _Trace]]:
        known = ((each, self._trace_of(each)) for each in _read_by(call))
        return [(each, trace) for each, trace in known if trace and tensors.has_nan(each)]

    def _look_at(self, call: Call, result: Any, carried: list[tuple[Any, _Trace]]) -> None:
        is_clean = call.name in _COPYING and not carried
        if is_clean and not torch.is_grad_enabled():
            return
        results = _results_of(call, result)
        places.note_forward(results)
        if carried and places.is_run_by_debugpy():
            return
        for tensor, trace in carried:
            trace.is_settled |= call.name == _SCALER and trace.is_from_backward
            if call.name == _ITEM and result != result:
                self._tell(trace, "read")
            elif places.is_printing():
                self._tell(trace, "printed")
            elif isinstance(tensor, torch.nn.Parameter):
                self._tell(trace, "parameter")
        if is_clean:
            return
        if (bad := tensors.first_with_nan(results)) is None:
            for _, trace in carried if results else ():
                trace.is_dropped = True
            return
        if not carried and places.is_run_by_debugpy():
            return
        trace = _inherited(carried, bad) if carried else _new_trace(call, results, bad)
        for each in results:
            # It may have been written beside an earlier one.
            earlier = self._trace_of(each)
            if earlier and each.numel() * each.element_size() < each.untyped_storage().nbytes():
                _mix(trace, [earlier])
            self._traces[each.untyped_storage()] = trace, each.dtype
        if any(
            isinstance(e, torch.nn.Parameter) and e.data_ptr() == bad.data_ptr() for e in results
        ):
            self._tell(trace, "parameter")
        elif bad.is_cpu and any(each.is_cuda for each, _ in carried):
            self._tell(trace, "read")

    def _tell(self, trace: _Trace, fate: str) -> None:
        key = trace.nan.line, trace.nan.op
        if not (trace.is_settled or key in self._told):
            self._told.add(key)
            link.ask("op_nan", fate=fate, line=places.here()[0], nan=asdict(trace.nan))
        trace.is_settled = True

    def _at_exit(self) -> None:
        """Such as after `assert not x.isnan().any()`, whose traceback holds the tensor."""
        intercepting.stop()
        # A program that ends well may just have ignored its NaNs.
        if getattr(sys, "last_value", None) is None:
            return
        for storage, (trace, dtype) in list(self._traces.items()):
            if not (trace.is_dropped or trace.is_settled or trace.nan.is_given):
                # The GPU may have failed by now.
                with contextlib.suppress(RuntimeError):
                    whole = torch.empty(0, dtype=dtype, device=storage.device)
                    if tensors.has_nan(whole.set_(storage)):
                        self._tell(trace, "left")


def _read_by(call: Call) -> list[Any]:
    return list(tensors.floats_in(each for entry, each in call.arguments() if not entry.is_out))


def _results_of(call: Call, result: Any) -> list[Any]:
    if type(result) is torch.Tensor:
        return [result] if tensors.is_float(result) else []
    if result is None:
        written = (each for entry, each in call.arguments() if tensors.is_written(entry))
        return list(tensors.floats_in(written))
    # A forward op's further results are for its backward pass, and may be partly unset.
    is_first_only = isinstance(result, tuple) and "backward" not in call.name
    return list(tensors.floats_in(result[:1] if is_first_only else [result]))


def _inherited(carried: list[tuple[Any, _Trace]], result: Any) -> _Trace:
    """Of several, one that is where the result's NaN is, as `where` takes only one side."""
    traces = [each for _, each in carried]
    if len(set(map(id, traces))) > 1:
        index = tuple(tensors.index_of_nan(result))
        alike = [each for each in carried if each[0].shape == result.shape]
        carried = [each for each in alike if each[0].detach()[index].isnan()] or carried
    trace = min((trace for _, trace in carried), key=lambda e: (e.is_settled, e.is_dropped))
    _mix(trace, traces)
    if not trace.is_dropped or trace.is_settled:
        return trace
    is_revived = places.is_backward() and not trace.is_from_backward
    return replace(trace, nan=replace(trace.nan, is_revived=is_revived), is_dropped=False)


def _mix(trace: _Trace, others: list[_Trace]) -> None:
    lines = (line for each in (trace, *others) for line in (each.nan.line, *each.nan.mixed_with))
    found = dict.fromkeys(each for each in lines if each and each != trace.nan.line)
    trace.nan = replace(trace.nan, mixed_with=tuple(found)[:_MOST_MIXED])


def _new_trace(call: Call, results: list[Any], bad: Any) -> _Trace:
    line, is_forward_line = places.here()
    kept = tensors.floats_in(each for _, each in tensors.unchanged(call))
    if (given := tensors.first_with_nan(list(kept))) is not None:
        nan = OpNan(call.name, line, is_forward_line, tensors.describe(given), is_given=True)
    else:
        position = [each.data_ptr() for each in results].index(bad.data_ptr())
        about = tensors.describe(bad), *tensors.operation(call, bad, position)
        is_in_place = any(tensors.is_written(e) and not e.is_out for e, _ in call.arguments())
        nan = OpNan(call.name, line, is_forward_line, *about, is_in_place=is_in_place)
    return _Trace(nan, places.is_backward())
