"""Has Interrupt at a Python stop wait for the resume, which the proxy asks for next.

A KeyboardInterrupt in the middle of debugpy's wait would leave the other threads stopped.
"""

from __future__ import annotations

import signal
import threading
import traceback
from typing import Any


def defer_interrupts(pydevd: Any) -> None:
    wait = pydevd.PyDB.do_wait_suspend

    def wait_and_interrupt(*arguments: Any, **options: Any) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if not (is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
            wait(*arguments, **options)
            return
        is_due = False

        def note(number: int, frame: Any) -> None:
            nonlocal is_due
            is_due = True
            # What was typed in the console may never end otherwise.
            if any(
                e.f_code.co_name == "evaluate_expression" for e, _ in traceback.walk_stack(frame)
            ):
                raise KeyboardInterrupt

        signal.signal(signal.SIGINT, note)
        try:
            wait(*arguments, **options)
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if is_due:
            raise KeyboardInterrupt

    pydevd.PyDB.do_wait_suspend = wait_and_interrupt
