"""Runs a courier for each configured sink, and follows changes to the list."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from billing.errors import LedgerError, Unusable
from billing.ledger import Backend, Feed, Memos
from billing.sinks import config as configs
from billing.sinks.base import Sink, Surroundings
from billing.sinks.config import SinkConfig
from billing.sinks.courier import Count, Courier
from billing.sinks.http import Http
from billing.sinks.jsonl import JsonLines
from billing.sinks.lago import Lago
from billing.sinks.low_balance import LowBalance
from billing.sinks.openmeter import OpenMeter
from billing.sinks.stripe import Stripe
from billing.sinks.webhook import Webhook

STOP_SECONDS = 3.0  # for the couriers to catch up; the rest waits in the ledger
RETRY_SECONDS = 1.0

_SINKS: dict[type[SinkConfig], Callable[[Any, Surroundings], Sink]] = {
    configs.JsonLinesConfig: JsonLines,
    configs.WebhookConfig: Webhook,
    configs.LowBalanceConfig: LowBalance,
    configs.StripeConfig: Stripe,
    configs.OpenMeterConfig: OpenMeter,
    configs.LagoConfig: Lago,
}


def check_ledger(ledger: Backend, sinks: Sequence[SinkConfig]) -> None:
    if sinks and not isinstance(ledger, Feed):
        raise Unusable("this ledger does not implement Feed, which sinks need")
    if any(isinstance(sink, configs.LowBalanceConfig) for sink in sinks) and not isinstance(ledger, Memos):
        raise Unusable("this ledger does not implement Memos, which a low_balance sink needs")


class Dispatcher:
    def __init__(self, ledger: Backend, currency: str, folder: Path, count: Count) -> None:
        self._ledger, self._currency, self._folder, self._count = ledger, currency, folder, count
        self._shift: asyncio.Task[None] | None = None
        self._relieved = asyncio.Event()

    def configure(self, sinks: Sequence[SinkConfig]) -> None:
        """Run these in place of the last. Raises `Unusable`, and changes nothing, if the ledger cannot."""
        check_ledger(self._ledger, sinks)
        if isinstance(self._ledger, Feed):
            self._relieved.set()
            self._relieved = asyncio.Event()
            self._shift = asyncio.create_task(self._work(self._ledger, sinks, self._shift, self._relieved))

    async def aclose(self) -> None:
        self._relieved.set()
        if self._shift:
            await self._shift

    async def _work(
        self,
        feed: Feed,
        sinks: Sequence[SinkConfig],
        earlier: asyncio.Task[None] | None,
        relieved: asyncio.Event,
    ) -> None:
        if earlier:
            await asyncio.wait([earlier])
            del earlier
        # Even an empty list is declared: a sink that was removed must stop holding up the folding.
        while not await _subscribe(feed, sinks):
            if relieved.is_set():
                return
            await asyncio.sleep(RETRY_SECONDS)
        if sinks:
            await self._run_couriers(feed, sinks, relieved)

    async def _run_couriers(self, feed: Feed, sinks: Sequence[SinkConfig], relieved: asyncio.Event) -> None:
        around = Surroundings(self._ledger, self._currency, self._folder, Http())
        couriers = [
            Courier(config, _SINKS[type(config)](config, around), feed, self._folder, self._count)
            for config in sinks
        ]
        tasks = [asyncio.create_task(courier.run()) for courier in couriers]
        try:
            await relieved.wait()
            for courier in couriers:
                courier.stop()
            await asyncio.wait(tasks, timeout=STOP_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await around.http.close()


async def _subscribe(feed: Feed, sinks: Sequence[SinkConfig]) -> bool:
    try:
        await feed.subscribe([sink.reader for sink in sinks])
    except LedgerError:  # the teller logs the outage
        return False
    return True
