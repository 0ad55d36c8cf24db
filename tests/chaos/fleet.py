"""The proxy processes, replaced when they are killed as an orchestrator would replace them."""

import asyncio
import random
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.proxy import proxy_process

START_SECONDS = 60
ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[2])}  # for the harness's stages


class Fleet(ExitStack):
    def __init__(self, config_path, seed):
        super().__init__()
        self.serving = []
        self.everyone = []
        self.killed = set()  # the ids of the processes that got SIGKILL
        self._config_path = config_path
        self._dice = random.Random(f"{seed}:fleet")

    def pick(self):
        return self._dice.choice(self.serving).url

    async def grow(self):
        process = await asyncio.to_thread(self._start)
        self.serving.append(process)
        self.everyone.append(process)

    async def kill(self):
        process = self.serving.pop(0)
        self.killed.add(process.pid)
        process.kill()
        await self.grow()

    async def terminate(self):
        process = self.serving.pop(0)
        process.terminate()
        await asyncio.gather(asyncio.to_thread(process.wait, START_SECONDS), self.grow())

    async def stop(self):
        for process in self.serving:
            process.terminate()
        for process in self.serving:
            await asyncio.to_thread(process.wait, START_SECONDS)

    def _start(self):
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                return self.enter_context(proxy_process(self._config_path, env=ENVIRONMENT))
            except AssertionError:  # a proxy does not start while its ledger is down
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
