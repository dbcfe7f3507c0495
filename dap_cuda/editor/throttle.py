"""Keeps a flood of output from the editor, which would freeze, and out of the adapter's memory."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable

BURST_CHARACTERS = 8 << 20
CHARACTERS_A_SECOND = 256 << 10
TAIL_CHARACTERS = 16 << 10
# Or an editor that has stopped reading could be owed millions of tiny messages.
_LEAST_COST = 64
_TAIL_SECONDS = 1.0


class Throttle:
    """Past the allowance, only the end of each second's output is sent, and a count of the rest."""

    def __init__(self, send: Callable[[str, str], None], is_caught_up: Callable[[], bool]) -> None:
        self._send = send
        self._is_caught_up = is_caught_up
        self._allowance: float = BURST_CHARACTERS
        self._last_offer = time.monotonic()
        self._tail: deque[tuple[str, str]] = deque()
        self._kept = self._dropped = 0
        self._timer: asyncio.TimerHandle | None = None

    def offer(self, category: str, text: str) -> None:
        if self._timer is None:
            self._refill()
            if self._allowance > 0:
                self._allowance -= max(len(text), _LEAST_COST)
                self._send(category, text)
                return
            self._wait()
        self._tail.append((category, text))
        self._kept += len(text)
        while (excess := self._kept - TAIL_CHARACTERS) > 0:
            category, oldest = self._tail.popleft()
            if len(oldest) > excess:
                self._tail.appendleft((category, oldest[excess:]))
            self._kept -= min(excess, len(oldest))
            self._dropped += min(excess, len(oldest))

    def flush(self) -> None:
        """Call before any other event, so that a stop is shown after the output that led to it."""
        if self._timer is None:
            return
        self._timer.cancel()
        if self._dropped:
            self._send(
                "console",
                f"\n[{self._dropped:,} characters of output came too fast, and are left out. "
                'For all of it, set "limitOutput" to false, or use a terminal as "console".]\n',
            )
        for category, pieces in itertools.groupby(self._tail, lambda piece: piece[0]):
            self._send(category, "".join(text for _, text in pieces))
        self._tail.clear()
        self._timer, self._kept, self._dropped = None, 0, 0

    def _refill(self) -> None:
        before, self._last_offer = self._last_offer, time.monotonic()
        if self._is_caught_up():
            earned = (self._last_offer - before) * CHARACTERS_A_SECOND
            self._allowance = min(self._allowance + earned, BURST_CHARACTERS)

    def _wait(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TAIL_SECONDS, self._flush_or_wait)

    def _flush_or_wait(self) -> None:
        if self._is_caught_up():
            self.flush()
        else:
            self._wait()
