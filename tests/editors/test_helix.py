"""Real Helix, with the configuration from the docs."""

import shutil

from tests.editors.helix import ESCAPE, helix
from tests.support import DUMPS, GRID, eventually

SCRIPT = """\
import sys
print("given", count := sys.argv[1])
twice = count * 2
raise ValueError(twice)
"""
ENDED = r"\nTerminated debugging session|\nDebug \(console\): [^\n]*(?:ended|status)"


async def test_a_python_program(adapter_env, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with helix(adapter_env, tmp_path, "script.py", 'console = "integratedTerminal", ') as hx:
        hx.keys("3gg")
        hx.debug_keys("b")
        hx.keys("2gg")
        hx.at("script.py", 2)
        hx.command("debug-start run script.py 21")
        hx.at("script.py", 3)
        hx.evaluates("count", "'21'")
        await eventually(lambda: "given 21" in (tmp_path / "shown").read_text(), 60)
        hx.debug_keys("c")
        # Helix sets no exception filters, so this stop is a default of the adapter's.
        hx.at("script.py", 4)
        hx.until(r"Debug \(console\): .*ValueError")
        hx.debug_keys("t")
        hx.until(ENDED)
        hx.command("debug-start run missing.py 1")
        hx.until(r"Debug \(console\): .*missing.py does not exist")
        hx.command("log-open")
        hx.until("Running with .*python")


def test_a_core_dump_and_its_focus(adapter_env, tmp_path):
    shutil.copy(GRID.path, tmp_path)
    with helix(adapter_env, tmp_path, "grid.cu") as hx:
        hx.command(f"debug-start dump {DUMPS / 'wreck.nvcudmp.xz'}")
        hx.until(r"Debug \(console\): .*tried to write 4 bytes at 0x10")
        hx.evaluates("id", "305")
        hx.command("debug-eval 'cuda block 0,1 thread 3,2,1'")
        hx.at("grid.cu", GRID.park)
        hx.evaluates("id", "252")
        # A move must also win over a thread that was picked in Helix, which tells nobody.
        hx.keys(" Gst")
        hx.until("wreck: block 0,1 thread 4,2,1")
        hx.keys("'4,2,1")
        hx.until(r" 1/\d+ ")
        hx.keys("\r" + ESCAPE)
        hx.evaluates("id", "253")
        hx.command("debug-eval 'cuda block 1,1 thread 0,1,0'")
        hx.until("stopped because of focus")
        hx.evaluates("id", "307")
        hx.evaluates("nothing", r'Debug \(console\): No symbol "nothing"')
        hx.debug_keys("t")
        hx.until(ENDED)
