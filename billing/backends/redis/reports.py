"""The Redis ledger's lists and sums, each gathered from every bucket."""

import heapq
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import chain

from billing.backends.paging import parse_cursor
from billing.backends.redis import codec, scripts
from billing.backends.redis.buckets import BUCKETS, COUNT, bucket_of
from billing.backends.redis.codec import pack, unpack
from billing.backends.redis.core import RedisCore
from billing.backends.redis.router import together
from billing.backends.totals import DIMENSIONS, Plan, Tally, plan
from billing.ledger import Dimension
from billing.records import Entry, Key, Total, Wallet

TotalRows = Iterable[tuple[list[str], Sequence[int]]]  # dimensions and figures
_ACCOUNTS_PER_SCRIPT = 25


class RedisReports(RedisCore):
    async def list_keys(self, account: str | None = None) -> list[Key]:
        if account is None:
            keys = [codec.read_key(stored) async for page in self._scan("keys") for _, stored in page]
        else:
            first, last = f"[{account}\0", f"({account}\1"
            owned = await together(
                self._router.send(bucket, "ZRANGE", "owners", first, last, "BYLEX") for bucket in BUCKETS
            )
            found = await together(self.get_key(name.decode().partition("\0")[2]) for name in chain(*owned))
            keys = [key for key in found if key and key.account == account]
        return sorted({key.id: key for key in keys}.values(), key=lambda key: (key.created_ms, key.id))

    async def list_wallets(self, after: str = "", limit: int = 100, prefix: str = "") -> list[Wallet]:
        first = f"({after}" if after >= prefix else f"[{prefix}"
        last = b"(" + prefix.encode() + b"\xff"  # no UTF-8 text has that byte
        names = await together(
            self._router.send(bucket, "ZRANGE", "accounts", first, last, "BYLEX", "LIMIT", 0, limit)
            for bucket in BUCKETS
        )
        return await together(self.wallet(name.decode()) for name in sorted(chain(*names))[:limit])

    async def entries(
        self, account: str | None, cursor: str | None = None, limit: int = 100
    ) -> tuple[list[Entry], str | None]:
        below = parse_cursor(cursor)

        async def read(bucket: int) -> list[tuple[int, bytes]]:
            """Entries and their positions: stamps, with ties broken by bucket."""
            newest = str((below - bucket - 1) // COUNT)
            if account is None:
                span = newest, 0, "BYSCORE", "REV", "LIMIT", 0, limit + 1, "WITHSCORES"
                rows = await self._router.send(bucket, "ZRANGE", "entries", *span)
            else:
                rows = await self._router.run(bucket, scripts.HISTORY, pack((account, newest, limit + 1)))
            return [(stamp * COUNT + bucket, packed) for stamp, packed in codec.stamped(rows)]

        found = await together(map(read, BUCKETS if account is None else [bucket_of(account)]))
        rows = heapq.nlargest(limit + 1, chain(*found))
        page = [codec.read_entry(packed) for _, packed in rows[:limit]]
        return page, str(rows[limit - 1][0]) if len(rows) > limit else None

    async def totals(
        self, by: Sequence[Dimension], account: str | None = None, since: str = "", until: str = ""
    ) -> list[Total]:
        places = [DIMENSIONS.index(dimension) for dimension in by]
        tally = Tally()
        async for rows in self._total_rows(plan(by, account, since, until), account):
            for names, figures in rows:
                tally.add(tuple([names[place] for place in places]), figures)
        return tally.totals(by)

    async def _total_rows(self, plan: Plan, account: str | None) -> AsyncIterator[TotalRows]:
        async def read(bucket: int, suffixes: list[str]) -> TotalRows:
            request = pack((plan.grain, suffixes, plan.first, plan.last))
            packed_names, figures = await self._router.run(bucket, scripts.TOTALS, request)
            names = [name.split("\0", 3) for name in unpack(packed_names)]
            # The figures are packed arrays, end to end: a header makes one array of them.
            return zip(names, unpack(b"\xdd" + len(names).to_bytes(4) + figures), strict=True)

        if account is not None:
            yield await read(bucket_of(account), [f":{account}"])
        elif plan.grain == "site":
            for rows in await together(read(bucket, [""]) for bucket in BUCKETS):
                yield rows
        else:  # one script at a time, so that requests get in between
            for bucket in BUCKETS:
                if plan.grain == "monthly":
                    yield await read(bucket, [""])
                    continue
                names = await self._router.send(bucket, "ZRANGE", "accounts", 0, -1)
                for start in range(0, len(names), _ACCOUNTS_PER_SCRIPT):
                    yield await read(
                        bucket, [f":{name.decode()}" for name in names[start:][:_ACCOUNTS_PER_SCRIPT]]
                    )

    async def _scan(self, hash: str) -> AsyncIterator[list[tuple[str, bytes]]]:
        """The fields of a hash in every bucket, a page at a time. A field may come twice."""
        cursors = dict.fromkeys(BUCKETS, b"0")
        while cursors:
            replies = await together(
                self._router.send(bucket, "HSCAN", hash, cursor, "COUNT", 100)
                for bucket, cursor in cursors.items()
            )
            for bucket, (cursor, fields) in zip(list(cursors), replies, strict=True):
                cursors[bucket] = cursor
                if cursor == b"0":
                    del cursors[bucket]
                yield [(name.decode(), value) for name, value in codec.pairs(fields)]
