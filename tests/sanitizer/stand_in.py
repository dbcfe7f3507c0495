"""Takes compute-sanitizer's place where there is no driver, as it then crashes any program.

It starts the program, and tells it where the log is. `play` puts a real log there.
"""

import glob
import os
import subprocess
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
SOURCES = os.path.join(os.path.dirname(HERE), "programs", "checks", "races")


def play(*names):
    """Does nothing under cuda-gdb, or for a log that is the other tool's."""
    for name in names:
        if os.environ.get("STAND_IN_TOOL", "none")[:4] not in name:
            continue
        for calls in glob.glob(f"{HERE}/logs/{name}.cublas"):
            _append(calls, os.environ["CUBLASLT_LOG_FILE"].replace("%i", str(os.getpid())))
        _append(f"{HERE}/logs/{name}.log", os.environ["STAND_IN_LOG"])


def _append(recorded, path):
    with open(recorded) as source, open(path, "a") as log:
        log.write(source.read().replace(" in /src/", f" in {SOURCES}/"))


if __name__ == "__main__":
    words, options = sys.argv[1:], {}
    while words[0].startswith("--"):
        options.update([words.pop(0).split("=", 1)])
    os.environ.update(STAND_IN_TOOL=options["--tool"], STAND_IN_LOG=options["--log-file"])
    play(*os.environ.get("STAND_IN_PLAYS", "").split())
    subprocess.run(words)
