"""Makes sure that a Python program which is asked to end can unwind, and does."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Raises KeyboardInterrupt in a program that starts with SIGINT ignored, as a shell's background
# job does. It is a real-time signal that nothing is known to use.
SPARE_INTERRUPT = 62


def catch_spare_interrupt() -> None:
    # `signal` would import `enum`, in place of the program's own.
    signal = __import__("_signal")
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(SPARE_INTERRUPT)
    if handlers == (signal.SIG_IGN, signal.SIG_DFL):
        signal.signal(SPARE_INTERRUPT, signal.default_int_handler)


def unwind_past_evaluations(pydevd: Any) -> None:
    """debugpy would take what a signal raises for the expression's failure, and run on."""
    import threading

    variables = sys.modules["_pydevd_bundle.pydevd_vars"]
    evaluate, wait = variables.evaluate_expression, pydevd.PyDB.do_wait_suspend
    requests = sys.modules["_pydevd_bundle.pydevd_comm"].InternalThreadCommand
    serve = requests.do_it
    pending: dict[int, BaseException] = {}

    def note(debugger: Any, error: BaseException) -> None:
        # The adapter hangs up as it asks. Before that, `exit()` in the console ends nothing.
        if isinstance(error, (KeyboardInterrupt, SystemExit)) and _has_hung_up(debugger):
            pending[threading.get_ident()] = error

    def evaluate_and_note(debugger: Any, *arguments: Any, **options: Any) -> Any:
        try:
            result = evaluate(debugger, *arguments, **options)
        except BaseException as error:
            note(debugger, error)
            raise
        if isinstance(result, variables.ExceptionOnEvaluate):
            note(debugger, result.result)
        return result

    def serve_and_note(request: Any, debugger: Any) -> None:
        """The signal can also come before or after the expression, or in another request."""
        try:
            serve(request, debugger)
        except BaseException as error:
            note(debugger, error)
            if threading.get_ident() not in pending:
                raise

    def wait_and_raise(*arguments: Any, **options: Any) -> None:
        wait(*arguments, **options)
        if error := pending.pop(threading.get_ident(), None):
            raise error

    variables.evaluate_expression = evaluate_and_note  # type: ignore[attr-defined]
    requests.do_it = serve_and_note
    pydevd.PyDB.do_wait_suspend = wait_and_raise


def _has_hung_up(debugger: Any) -> bool:
    import select

    if debugger.pydb_disposed or (descriptor := debugger.writer.sock.fileno()) < 0:
        return True
    poll = select.poll()
    poll.register(descriptor, select.POLLRDHUP)
    return bool(poll.poll(0))
