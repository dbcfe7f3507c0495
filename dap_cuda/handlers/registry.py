"""States a request's policy and capabilities beside its handler."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from dap_cuda.session.session import Session

A = TypeVar("A")
Function = Callable[[Session, A], Awaitable[Any]]


class Policy(Enum):
    QUEUED = auto()
    # Queued, and cancelled by a resume that arrives before its turn.
    READ = auto()
    RESUME = auto()
    # Queued, and its failure is shown in a dialog.
    START = auto()
    # Skips the queue, and runs without the session's lock.
    URGENT = auto()
    # Urgent, cancels all others, and ends the connection.
    FINAL = auto()


@dataclass(frozen=True)
class Later:
    """A response that is awaited outside the queue, and without the session's lock."""

    body: Awaitable[Any]


@dataclass(frozen=True)
class Handler:
    function: Function[Any]
    arguments: type
    policy: Policy
    capabilities: dict[str, Any]


HANDLERS: dict[str, Handler] = {}
# These take the place of a handler's function while the editor shows a stop of debugpy's.
AT_PYTHON_STOP: dict[str, Function[Any]] = {}
# And these, while it shows a finding of compute-sanitizer's.
AT_FINDING: dict[str, Function[Any]] = {}
# And these, in the folder of a watched job.
IN_JOB: dict[str, Function[Any]] = {}


def all_capabilities() -> dict[str, Any]:
    return {name: value for each in HANDLERS.values() for name, value in each.capabilities.items()}


def request(
    command: str, arguments: type[A], policy: Policy = Policy.QUEUED, **capabilities: Any
) -> Callable[[Function[A]], Function[A]]:
    def register(function: Function[A]) -> Function[A]:
        HANDLERS[command] = Handler(function, arguments, policy, capabilities)
        return function

    return register


def function_for(command: str, session: Session) -> Function[Any]:
    others = AT_FINDING if session.is_at_finding else {}
    others = AT_PYTHON_STOP if session.is_at_python_stop else others
    others = IN_JOB if session.job else others
    return others.get(command, HANDLERS[command].function)


def at_python_stop(command: str) -> Callable[[Function[A]], Function[A]]:
    return lambda function: AT_PYTHON_STOP.setdefault(command, function)


def at_finding(command: str) -> Callable[[Function[A]], Function[A]]:
    return lambda function: AT_FINDING.setdefault(command, function)


def in_job(command: str) -> Callable[[Function[A]], Function[A]]:
    return lambda function: IN_JOB.setdefault(command, function)
