"""Reading all of the Redis ledger out, and all of another in."""

import contextlib
import heapq
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Sequence

import msgspec

from billing.backends import totals
from billing.backends.redis import codec, scripts
from billing.backends.redis.buckets import BUCKETS, bucket_of
from billing.backends.redis.codec import pack, pairs, unpack
from billing.backends.redis.reports import RedisReports
from billing.backends.redis.router import Router, together
from billing.errors import Unavailable
from billing.records import Bookmark, Counters, Entry, Key, Memo, OpenHold, Record, Total, Wallet

_PAUSE_MS = 120_000  # how long folding waits for a snapshot that has gone quiet
_PAGE = 250


class RedisSnapshots(RedisReports):
    async def snapshot(self) -> AsyncGenerator[Sequence[Record], None]:
        history = _History(self._router)
        try:
            for bucket in BUCKETS:
                yield await history.freeze(bucket)
            async for page in history.pages():
                yield page
        finally:
            await history.release()
        async for rows in self._total_rows(totals.plan(totals.DIMENSIONS, None, "", ""), None):
            yield [totals.total_of(names, figures) for names, figures in rows]
        async for fields in self._scan("counters"):
            yield [codec.read_counters(key_id, packed) for key_id, packed in fields]
        async for fields in self._scan("memos"):
            yield [Memo(*msgspec.json.decode(name), *unpack(packed)) for name, packed in fields]
        async for fields in self._scan("keys"):
            yield [codec.read_key(stored) for _, stored in fields]

    async def is_empty(self) -> bool:
        hashes = [(bucket, hash) for bucket in BUCKETS for hash in ("wallets", "keys")]
        return not any(await together(self._router.send(bucket, "EXISTS", hash) for bucket, hash in hashes))

    async def restore(self, records: Sequence[Record]) -> None:
        items = defaultdict(list)
        for record in records:
            if isinstance(record, Bookmark):
                for bucket in BUCKETS:
                    items[bucket].append(_item(record))
            elif not isinstance(record, Key):
                items[bucket_of(record.account)].append(_item(record))
        token = secrets.token_hex(8)
        await together(
            self._router.run(bucket, scripts.RESTORE, pack((token, items[bucket]))) for bucket in items
        )
        await together(self.put_key(record) for record in records if isinstance(record, Key))


def _item(record: Wallet | OpenHold | Entry | Bookmark | Total | Counters | Memo) -> tuple[object, ...]:
    """The name of a function in restore.lua, and its arguments."""
    match record:
        case Wallet():
            return "wallet", record.account, codec.wallet_row(record)
        case OpenHold():
            return "hold", record.id, codec.hold_row(record), record.expires_ms
        case Entry():
            return "entry", codec.entry_row(record)
        case Bookmark():
            return "bookmark", record.reader
        case Total():
            names, figures = totals.split(record)
            return "total", *names, figures
        case Counters():
            return "counters", record.key_id, (record.account, record.windows)
        case Memo():
            return "memo", codec.memo_name(record.account, record.name), record.value, record.expires_ms


class _History:
    """The entries that each bucket had when it was frozen. Folding waits until they are released."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._token = secrets.token_hex(8)
        self._heads: dict[int, int] = {}
        self._confirmed: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by reader and bucket

    async def freeze(self, bucket: int) -> list[Record]:
        """A bucket's wallets and holds."""
        reply = await self._router.run(bucket, scripts.SNAPSHOT, pack((self._token, _PAUSE_MS)))
        wallets, holds, leases, readers, self._heads[bucket] = reply
        for name, packed in pairs(readers):
            self._confirmed[name.decode()][bucket] = unpack(packed)[0]
        expiries = {id: expires_ms for expires_ms, id in codec.stamped(leases)}
        return [
            *(codec.read_wallet(account.decode(), packed) for account, packed in pairs(wallets)),
            *(codec.read_hold(id.decode(), packed, expiries[id]) for id, packed in pairs(holds)),
        ]

    async def pages(self) -> AsyncIterator[list[Record]]:
        """The buckets' entries, merged, with each reader's bookmark before the first that it lacks."""
        page: list[Record] = []
        async for stamp, bucket, packed in self._merged():
            for reader in [name for name, stamps in self._confirmed.items() if stamps.get(bucket, 0) < stamp]:
                del self._confirmed[reader]
                page.append(Bookmark(reader))
            page.append(codec.read_entry(packed))
            if len(page) >= _PAGE:
                yield page
                page = []
        yield [*page, *map(Bookmark, self._confirmed)]

    async def release(self) -> None:
        with contextlib.suppress(Unavailable):  # the pauses also end by themselves
            await together(self._router.send(bucket, "ZREM", "pauses", self._token) for bucket in self._heads)

    async def _merged(self) -> AsyncIterator[tuple[int, int, bytes]]:
        heap: list[tuple[int, int, bytes]] = []
        read_to: dict[int, int] = {}

        async def read(bucket: int, size: int = _PAGE) -> None:
            request = pack((self._token, _PAUSE_MS, read_to.get(bucket, 0), self._heads[bucket], size))
            rows = await self._router.run(bucket, scripts.SNAPSHOT_PAGE, request)
            if rows is None:
                raise Unavailable(
                    "the snapshot was read too slowly, and old entries have been folded meanwhile"
                )
            for read_to[bucket], packed in codec.stamped(rows):
                heapq.heappush(heap, (read_to[bucket], bucket, packed))

        for bucket in BUCKETS:
            await read(bucket)
        prolonged = time.monotonic()
        while heap:
            stamp, bucket, _ = row = heapq.heappop(heap)
            yield row
            if stamp == read_to[bucket] < self._heads[bucket]:
                await read(bucket)
            if time.monotonic() - prolonged > _PAUSE_MS / 4000:
                await together(read(bucket, 0) for bucket in BUCKETS)
                prolonged = time.monotonic()
