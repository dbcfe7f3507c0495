"""The check `nan` for PyTorch's prebuilt kernels, which can only be watched op by op."""

from __future__ import annotations

from typing import Any

from ... import link
from .. import checks


def torch_ops(torch: Any) -> None:
    # A file of the user's may have that name.
    if hasattr(torch, "_C") and "nan" in checks.wanted():
        from . import following, intercepting

        intercepting.start(following.Follower().run)
        link.ask("watching_ops")
