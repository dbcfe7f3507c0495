"""Compiles what a recorded program did, and then has its log written. Usage: plays.py LOG [wait]"""

import sys
from pathlib import Path

from stand_in import SOURCES, play

name = sys.argv[1]
if name.startswith(("cupy", "inline")):
    from cuda.bindings import nvrtc

    program = Path(SOURCES, "in_cupy.py" if name.startswith("cupy") else "inline.py")
    text = program.read_text().split('r"""')[1].split('"""')[0]
    nvrtc.nvrtcCreateProgram(text.encode(), b"default_program", 0, [], [])
play(name)
if "wait" in sys.argv:
    try:
        print(input())  # @waits
    finally:
        print("unwound")
