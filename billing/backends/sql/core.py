"""The SQL ledger's wallets, holds, keys and memos: all that a request waits for."""

import asyncio
import random
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from billing import rules
from billing.backends.batching import Batcher
from billing.backends.sql import steps
from billing.backends.sql.book import Need, Step, commit_together
from billing.backends.sql.database import Database, Lane, Session, to_json
from billing.backends.sql.tables import ACCOUNTS, COUNTERS, ENTRIES, HOLDS, KEYS, MEMOS, memo_id
from billing.errors import LedgerError
from billing.ledger import Terms
from billing.records import LAPSE, Entry, Grant, Hold, Key, Settlement, TransferKind, Wallet

_CHORE_SIZE = 500  # rows a transaction
_WRITERS = 16  # proxies spread over this many copies of the site's totals, and seldom wait for each other


class SqlCore:
    """Three connections, so that neither upkeep nor a report holds up a request."""

    def __init__(self, connect: Callable[[], Database], currency: str, lease_seconds: float) -> None:
        self.currency = currency
        self.lease_seconds = lease_seconds
        self._lease_ms = round(lease_seconds * 1000)
        self._writer = str(random.randrange(_WRITERS))
        self._database = connect()
        self._steps = Batcher(self._commit)
        self._chores = Lane(connect())
        self._reports = Lane(connect())

    async def transfer(self, account: str, amount: int, reference: str, kind: TransferKind) -> Wallet:
        rules.check_transfer(account, amount, kind)
        id = Entry.transfer_id(account, reference)
        wallet: Wallet = await self._on(
            account, [(ENTRIES, id)], steps.transfer, account, amount, reference, kind, id
        )
        return wallet

    async def wallet(self, account: str) -> Wallet | None:
        wallet: Wallet | None = await self._look_up([(ACCOUNTS, account)], steps.wallet, account)
        return wallet

    async def set_terms(self, account: str, terms: Terms) -> Wallet:
        rules.check_terms(terms)
        wallet: Wallet = await self._on(account, [], steps.set_terms, account, terms)
        return wallet

    async def reserve(self, hold: Hold) -> Grant:
        needs: list[Need] = [(HOLDS, hold.id)]
        if hold.limits:
            needs.append((COUNTERS, hold.key_id))
        grant: Grant = await self._on(hold.account, needs, steps.reserve, hold, self._lease_ms)
        return grant

    async def settle(self, settlement: Settlement) -> Wallet:
        needs: list[Need] = [(HOLDS, settlement.id)]
        if settlement.charge:
            needs += (ENTRIES, settlement.id), (COUNTERS, settlement.charge.key_id)
        wallet: Wallet = await self._on(settlement.account, needs, steps.settle, settlement)
        return wallet

    async def renew(self, holds: Sequence[Hold]) -> None:
        async def extend(session: Session) -> None:
            await session.begin({hold.account for hold in holds})
            update = f"UPDATE tokentill_holds SET expires_ms = NOW_MS + {self._lease_ms} WHERE id AMONG($1)"
            await session.commit([(update, to_json([hold.id for hold in holds]))])

        if holds:
            await self._chores.run(extend)

    async def maintain(self) -> None:
        expired = f"SELECT id, account FROM tokentill_holds WHERE expires_ms <= NOW_MS LIMIT {_CHORE_SIZE}"
        while rows := await self._chores.fetch(expired):
            needs: list[Need] = []
            for id, account in rows:
                needs += (ACCOUNTS, account), (HOLDS, id), (ENTRIES, id), (ENTRIES, id + LAPSE)
            ids, accounts = zip(*rows, strict=True)
            await self._steps.submit(Step(accounts, needs, steps.lapse, (ids,)))
        while await self._chores.run(_forget_memos):
            pass

    async def put_key(self, key: Key) -> None:
        await self._steps.submit(Step((key.account,), (), steps.put, (KEYS, key)))

    async def get_key(self, key_id: str) -> Key | None:
        key: Key | None = await self._look_up([(KEYS, key_id)], steps.get, KEYS, key_id)
        return key

    async def remember(self, account: str, memos: Mapping[str, str], seconds: int) -> None:
        await self._steps.submit(Step((account,), (), steps.remember, (account, memos, seconds)))

    async def recall(self, account: str, names: Sequence[str]) -> list[str | None]:
        needs = [(MEMOS, memo_id(account, name)) for name in names]
        values: list[str | None] = await self._look_up(needs, steps.recall, account, names)
        return values

    async def close(self) -> None:
        await asyncio.gather(self._steps.close(), self._chores.close(), self._reports.close())
        await self._database.close()

    def _on(self, account: str, needs: list[Need], act: Any, *arguments: object) -> asyncio.Future[Any]:
        needs.append((ACCOUNTS, account))
        return self._steps.submit(Step((account,), needs, act, arguments))

    def _look_up(self, needs: Sequence[Need], act: Any, *arguments: object) -> asyncio.Future[Any]:
        return self._steps.submit(Step((), needs, act, arguments))

    async def _commit(self, batch: list[Step]) -> list[object]:
        try:
            return await self._database.run(partial(commit_together, steps=batch, writer=self._writer))
        except LedgerError:
            raise
        except Exception as error:
            if len(batch) == 1:
                return [error]
        # Something in the batch cannot be stored. Halve it until that one fails alone.
        middle = len(batch) // 2
        return await self._commit(batch[:middle]) + await self._commit(batch[middle:])


async def _forget_memos(session: Session) -> bool:
    """Delete some expired memos, and say whether more may be left."""
    rows = await session.fetch(
        f"SELECT body FROM tokentill_memos WHERE expires_ms <= NOW_MS LIMIT {_CHORE_SIZE}"
    )
    if memos := [MEMOS.decode(body) for (body,) in rows]:
        await session.begin({memo.account for memo in memos})
        ids = to_json([MEMOS.id_of(memo) for memo in memos])
        await session.commit([(f"{MEMOS.delete} AND expires_ms <= NOW_MS", ids)])
    return len(memos) == _CHORE_SIZE
