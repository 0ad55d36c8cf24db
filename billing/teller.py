"""One process's dealings with the ledger: it keeps its holds alive, and sees every charge through."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from billing.errors import LedgerError, Unavailable
from billing.ledger import Ledger
from billing.records import Grant, Hold, Settlement, Wallet
from billing.spool import Spool

log = logging.getLogger("tokentill")

REPLAY_SECONDS = 1.0
MAINTAIN_SECONDS = 5.0
WARN_SECONDS = 30.0
_BATCH = 200
_MOST_RELEASES = 10_000  # past this, a hold that we cannot release just lapses


class Teller:
    def __init__(self, ledger: Ledger, spool: Spool) -> None:
        self.open_holds: dict[str, Hold] = {}
        self.waiting = 0  # charges on disk, at the last look
        self._ledger = ledger
        self._spool = spool
        self._releases: deque[Settlement] = deque(maxlen=_MOST_RELEASES)
        self._unspooled: list[Settlement] = []  # the disk refused them too
        self._warned: dict[str, float] = {}

    async def reserve(self, hold: Hold) -> Grant:
        try:
            grant = await self._ledger.reserve(hold)
        except (Unavailable, asyncio.CancelledError):  # it may have been taken all the same
            self._releases.append(Settlement(hold.id, hold.account))
            raise
        self.open_holds[hold.id] = hold
        return grant

    async def settle(self, settlement: Settlement) -> Wallet | None:
        """Apply it now, or keep it for later and return None. A cancellation loses nothing."""
        try:
            return await self._ledger.settle(settlement)
        except Exception as error:
            self._warn("settlement_deferred", error)
            await asyncio.shield(asyncio.to_thread(self._defer, settlement))
            return None
        except BaseException:
            self._defer(settlement)
            raise
        finally:
            self.open_holds.pop(settlement.id, None)

    async def run(self) -> None:
        renewal = self._ledger.lease_seconds / 6  # so that a lease outlives a short outage of the ledger
        await asyncio.gather(
            self._repeat(self.replay, REPLAY_SECONDS),
            self._repeat(self._renew, renewal),
            self._repeat(self._ledger.maintain, min(MAINTAIN_SECONDS, renewal)),
        )

    async def drain(self, seconds: float) -> None:
        """Wait for the calls in flight to settle, then make one last try at what is waiting."""
        deadline = time.monotonic() + seconds
        while self.open_holds and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        with suppress(LedgerError, OSError):
            await self.replay()

    async def replay(self) -> None:
        for _ in range(len(self._unspooled)):
            await self.settle(self._unspooled.pop(0))
        names = await asyncio.to_thread(self._spool.names)
        self.waiting = len(names)
        for start in range(0, len(names), _BATCH):
            await _all([self._apply(name) for name in names[start : start + _BATCH]])
        while self._releases:
            batch = [self._releases.popleft() for _ in range(min(_BATCH, len(self._releases)))]
            await _all([self._release(settlement) for settlement in batch])

    async def _apply(self, name: str) -> None:
        try:
            if settlement := await asyncio.to_thread(self._spool.get, name):
                await self._ledger.settle(settlement)
                await asyncio.to_thread(self._spool.remove, name)
            self.waiting -= 1
        except Unavailable:
            raise
        except (LedgerError, ValueError) as error:  # it stays for the operator, and blocks no other
            self._warn("settlement_stuck", error)

    async def _release(self, settlement: Settlement) -> None:
        try:
            await self._ledger.settle(settlement)
        except Unavailable:
            self._releases.append(settlement)
            raise
        except LedgerError:
            pass  # there never was such a hold

    def _defer(self, settlement: Settlement) -> None:
        if settlement.charge is None:
            self._releases.append(settlement)
            return
        try:
            self._spool.put(settlement)
            self.waiting += 1
        except OSError as error:
            self._unspooled.append(settlement)
            self._warn("spool_failed", error)

    async def _renew(self) -> None:
        if self.open_holds:
            await self._ledger.renew(list(self.open_holds.values()))

    async def _repeat(self, job: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            try:
                await job()
            except Exception as error:
                self._warn("ledger_upkeep_failed", error)
            await asyncio.sleep(seconds)

    def _warn(self, event: str, error: Exception) -> None:
        now = time.monotonic()
        if now >= self._warned.get(event, 0):
            self._warned[event] = now + WARN_SECONDS
            log.warning("%s: %s", event, error if isinstance(error, LedgerError) else type(error).__name__)


async def _all(jobs: list[Awaitable[None]]) -> None:
    """Let every job end before raising what the first of them raised."""
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):
        if outcome is not None:
            raise outcome
