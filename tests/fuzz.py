"""The long run of the property tests, then a search for input that a reader is slow on.

python -m tests.fuzz [MINUTES]
"""

import gc
import os
import random
import signal
import subprocess
import sys
import time

from dap_cuda.sources.patterns import sections
from tests.unit.readers import READERS, read

SMALL, GROWTH = 4000, 8
# Linear time would give GROWTH, and quadratic its square.
WORST_RATIO = 3 * GROWTH
NOTICEABLE_SECONDS, ENDLESS_SECONDS = 0.02, 10


def seconds(name, text):
    # Mappings are cached, and a collection would be charged to whichever run set it off.
    sections.cache_clear()
    gc.collect(0)
    gc.disable()
    start = time.perf_counter()
    signal.setitimer(signal.ITIMER_VIRTUAL, ENDLESS_SECONDS)
    try:
        read(name, text)
    except KeyboardInterrupt:
        if time.perf_counter() - start < ENDLESS_SECONDS / 2:
            raise
        return float("inf")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        gc.enable()
    return time.perf_counter() - start


def is_slow(name, before, repeated, after):
    def timed(size):
        return seconds(name, before + repeated * (size // len(repeated)) + after)

    def grows():
        small = timed(SMALL)
        return small > ENDLESS_SECONDS or timed(SMALL * GROWTH) > max(
            small * WORST_RATIO, NOTICEABLE_SECONDS
        )

    # A busy machine can make one run look slow.
    return all(grows() for _ in range(3))


def search(minutes):
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    chance, deadline, tried, found = random.Random(), time.monotonic() + 60 * minutes, 0, 0
    while time.monotonic() < deadline:
        name = chance.choice(list(READERS))
        parts = [
            "".join(chance.choices(READERS[name][1], k=chance.randint(least, 3)))
            for least in (0, 1, 0)
        ]
        tried += 1
        if is_slow(name, *parts):
            found += 1
            print(f"{name} is slower than linear on {parts}, with the middle repeated.", flush=True)
    print(f"{tried} inputs were stretched, and {found} were slow.")
    return found


def main():
    minutes = float(sys.argv[1]) if sys.argv[1:] else 5
    command = [sys.executable, "-m", "pytest", "-q", "tests/unit", "--hypothesis-profile=fuzz"]
    status = subprocess.call(command, env={"DAP_CUDA_SEEDS": "3000"} | os.environ)
    return int(bool(search(minutes) or status))


if __name__ == "__main__":
    sys.exit(main())
