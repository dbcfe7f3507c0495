"""Whether the program is starting, running, stopped or gone. docs/architecture.md draws it."""

from enum import Enum, auto


class Event(Enum):
    # cuda-gdb is told to resume, or to interrupt; it reports a stop.
    RESUME = auto()
    INTERRUPT = auto()
    STOP = auto()
    # The editor is shown the stop; the user leaves it.
    SHOW = auto()
    LEAVE = auto()
    EXIT = auto()


class RunState(Enum):
    STARTING = auto()
    RUNNING = auto()
    INTERRUPTING = auto()
    # cuda-gdb has it stopped, and the editor shows it running.
    HIDDEN_STOP = auto()
    STOPPED = auto()
    EXITED = auto()

    @property
    def is_running(self) -> bool:
        """As the user sees it."""
        return self in (RunState.RUNNING, RunState.INTERRUPTING, RunState.HIDDEN_STOP)

    def after(self, event: Event) -> "RunState":
        """Raises KeyError for an event that cannot happen in this state."""
        if self is RunState.EXITED or event is Event.EXIT:
            return RunState.EXITED
        return TRANSITIONS[self, event]


TRANSITIONS = {
    (RunState.STARTING, Event.RESUME): RunState.RUNNING,
    (RunState.RUNNING, Event.INTERRUPT): RunState.INTERRUPTING,
    (RunState.RUNNING, Event.STOP): RunState.HIDDEN_STOP,
    (RunState.INTERRUPTING, Event.STOP): RunState.HIDDEN_STOP,
    (RunState.HIDDEN_STOP, Event.RESUME): RunState.RUNNING,
    (RunState.HIDDEN_STOP, Event.SHOW): RunState.STOPPED,
    (RunState.STOPPED, Event.LEAVE): RunState.HIDDEN_STOP,
    # Attaching stops the program; a stop counts when it is read, and again when it is handled;
    # and a function that an expression has called can be cut short.
    (RunState.STARTING, Event.STOP): RunState.STARTING,
    (RunState.HIDDEN_STOP, Event.STOP): RunState.HIDDEN_STOP,
    (RunState.STOPPED, Event.STOP): RunState.STOPPED,
}
