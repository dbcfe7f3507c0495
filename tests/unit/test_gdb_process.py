"""The cuda-gdb process, with a stand-in that has missed a SIGCHLD, as the real one seldom does."""

import asyncio
import subprocess

from dap_cuda.gdb.process import GdbProcess

SOURCE = """
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static void noted(int number) {}
int main(void) {
    sigset_t none;
    sigemptyset(&none);
    signal(SIGCHLD, noted);
    sigsuspend(&none);
    puts("1^done");
    fflush(stdout);
    return sleep(5);
}
"""


async def test_a_debugger_that_waits_for_a_missed_signal_is_woken(tmp_path):
    subprocess.run(["cc", "-xc", "-", "-o", tmp_path / "gdb"], input=SOURCE.encode(), check=True)
    gdb = GdbProcess(lambda channel, text: None)
    await gdb.start(str(tmp_path / "gdb"), [], str(tmp_path), {})
    try:
        assert (await asyncio.wait_for(gdb.send("-exec-continue"), 20)).error is None
    finally:
        await gdb.close()
