"""The test client for a program with workers."""

import asyncio
import contextlib

from dap_cuda.client.client import Client
from tests.support import Dap, eventually


class Family(Dap):
    def __init__(self, env, log):
        super().__init__(env, log)
        self.workers = {}
        self.asked = []
        self._breakpoints = None
        self._openings = []
        self._children = contextlib.AsyncExitStack()
        self.on_reverse_request = self._open_child

    async def start(self, config, breakpoints=None, **traits):
        self._breakpoints = breakpoints
        traits = {"supportsStartDebuggingRequest": True} | traits
        return await super().start({"subProcess": True} | config, breakpoints, **traits)

    async def worker(self, name):
        def is_open():
            for opening in self._openings:
                if opening.done():
                    opening.result()
            return self.workers.get(name)

        return await eventually(is_open, 60)

    async def __aexit__(self, *details):
        try:
            await super().__aexit__(*details)
            await asyncio.gather(*self._openings)
        finally:
            await self._children.aclose()
        for child in self.workers.values():
            child.check_transcript()

    def _open_child(self, request):
        self.respond(request)
        self.asked.append(request["arguments"]["configuration"]["name"])
        self._openings.append(asyncio.create_task(self._start_child(**request["arguments"])))

    async def _start_child(self, request, configuration):
        child = await self._children.enter_async_context(Dap(self._env, None))
        child.config = configuration | {"request": request}
        child.breakpoints = await Client.start(child, child.config, self._breakpoints)
        self.workers[configuration["name"]] = child
