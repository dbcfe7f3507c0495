"""How a rank ended, and whether that was its own doing."""

import re
import signal

from dap_cuda.cli.headless.gathering import valid
from dap_cuda.cli.headless.secrets import masked
from dap_cuda.cli.watching.agent_files import Death, Leaving, Raised, frames_of
from dap_cuda.cli.watching.stops import add_python, empty_stop
from dap_cuda.protocol.ranks import Ending
from dap_cuda.protocol.report import Frame, Stop
from dap_cuda.ranks.words import at

# What Gloo, NCCL, PyTorch's store and Ray raise when another rank has gone, or never comes.
_OF_A_PEER = re.compile(
    r"gloo/transport|remote process exit|NCCL communicator was aborted|ncclRemoteError"
    r"|Watchdog caught collective operation timeout|failed to pass monitoredBarrier"
)
_FOLLOWING = ("KeyboardInterrupt", "DistNetworkError", "DistStoreError", "SignalException")
# How PyTorch passes on the exception of a DataLoader's worker, or of a DataParallel replica.
_PASSED_ON = re.compile(r"Caught \S+ (in .*)\.\nOriginal Traceback")
_FRAME = re.compile(r'(?m)^  File "(.*)", line (\d+), in (.*)\n(?:[ \t].*\n)*?(?=  File|\S)')
_LONGEST_TEXT = 200
# How long a rank may take to end, as when it saves a checkpoint first.
ENDING_SECONDS = 120


def of_exception(raised: Raised) -> tuple[Ending, Stop]:
    is_own = not (raised.name in _FOLLOWING or _OF_A_PEER.search(raised.text))
    text = masked(valid(raised.text))
    title = ": ".join(filter(None, [raised.name, text.partition("\n")[0][:_LONGEST_TEXT]]))
    places = raised.frames
    if (passed_on := _PASSED_ON.match(text)) and (found := list(_FRAME.finditer(text))):
        # A chain of exceptions has several tracebacks.
        last = text.rfind("Traceback (most recent call last)")
        inner = [(e[3], e[1], int(e[2])) for e in reversed(found) if e.start() > last]
        original = text[found[-1].end() :].partition("\n")[0][:_LONGEST_TEXT]
        title, places = f"{original}, {passed_on[1]}", [*inner, *places]
    stop = empty_stop(title, is_own)
    stop.more = text
    return Ending("exception", title, is_own), add_python(stop, frames_of(places, raised.cwd))


def of_signal(death: Death, has_group: bool) -> tuple[Ending, Stop]:
    # NCCL's watchdog, which is no thread of Python's, aborts each rank that waits for too long.
    is_watchdog = death.number == signal.SIGABRT and has_group and not death.is_in_python_thread
    is_own = death.number != signal.SIGTERM and not is_watchdog
    title = f"Signal {death.number.name}"
    return Ending("signal", title, is_own), add_python(empty_stop(title, is_own), death.frames)


def of_status(status: int) -> Ending:
    """As `subprocess` gives it."""
    if status >= 0:
        return Ending("status" if status else "exited", f"exited with status {status}")
    name = signal.strsignal(-status) if -status > signal.SIGSYS else signal.Signals(-status).name
    if -status == signal.SIGKILL:
        return Ending("gone", "killed by SIGKILL")
    is_own = -status not in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    return Ending("signal", f"Signal {name}", is_own)


def of_leaving(leaving: Leaving) -> tuple[Ending, Stop | None]:
    return of_exception(leaving.cause) if leaving.cause else (of_status(leaving.status), None)


def of_failed_launcher(status: int) -> Ending:
    return Ending("status", f"ended, and its launcher {of_status(status).text}")


def before_failure(own: Ending, job: Ending, last: tuple[Ending, Frame] | None) -> Ending:
    """Of a rank that did well in a job that did not. `last` is a later process that failed."""
    how = {"timeout": "timed out", "gone": f"was {job.text}"}.get(job.kind, job.text)
    text = f"{own.text}, and then the job {how.replace('Signal', 'got')}"
    if last:
        text += f", after {last[0].text}" * last[0].is_own + at(last[1])
    return Ending("timeout" if job.kind == "timeout" else "status", text)


EXITED = Ending("exited", "exited")
VANISHED = Ending("gone", "ended with no trace, as by SIGKILL, a crash or MPI_Abort")
ENDED = Ending("exited", "ended, with an unknown status")
TIMED_OUT = Ending("timeout", "ended, as the time was up")
