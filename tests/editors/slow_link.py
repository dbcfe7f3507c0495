"""Runs the adapter with each request delayed, as over Remote-SSH."""

import asyncio
import os
import sys

DELAY_SECONDS = 0.08


async def main():
    loop = asyncio.get_running_loop()
    adapter = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "dap_cuda", *sys.argv[1:], stdin=asyncio.subprocess.PIPE
    )

    def on_input():
        if data := os.read(0, 1 << 16):
            loop.call_later(DELAY_SECONDS, adapter.stdin.write, data)
        else:
            loop.remove_reader(0)
            loop.call_later(DELAY_SECONDS, adapter.stdin.close)

    loop.add_reader(0, on_input)
    return await adapter.wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
