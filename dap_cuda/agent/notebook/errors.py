"""What a cell fails with."""

from __future__ import annotations


class _Plain(Exception):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a stack, which would have only our frames."""
        return [f"{type(self).__name__}: {self}"]


class CheckFailed(_Plain):
    pass


class GPUFault(_Plain):
    pass
