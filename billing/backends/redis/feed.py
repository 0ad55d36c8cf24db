"""The Redis ledger's feed. In each bucket, a reader has a position and one taker at a time."""

import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from billing.backends.redis import codec, scripts
from billing.backends.redis.buckets import BUCKETS
from billing.backends.redis.codec import pack
from billing.backends.redis.core import RedisCore
from billing.backends.redis.router import together
from billing.records import Entry


class RedisFeed(RedisCore):
    @cached_property
    def _taker(self) -> str:
        return secrets.token_hex(8)

    async def subscribe(self, readers: Sequence[str]) -> None:
        await together(self._router.run(bucket, scripts.SUBSCRIBE, pack(list(readers))) for bucket in BUCKETS)

    async def take(self, reader: str, limit: int = 100) -> tuple[list[Entry], str]:
        async def ask(bucket: int, count: int, peek: bool) -> list[Any]:
            request = pack((reader, self._taker, count, self._lease_ms, peek))
            reply: list[Any] = await self._router.run(bucket, scripts.TAKE, request)
            return reply

        backlogs = await together(ask(bucket, 0, peek=True) for bucket in BUCKETS)
        shares: dict[int, int] = {}
        for (_, waiting), bucket in sorted(
            (backlogs[bucket], bucket) for bucket in BUCKETS if backlogs[bucket]
        ):
            if share := min(waiting, limit - sum(shares.values())):  # the longest waiting first
                shares[bucket] = share
        replies = await together(ask(bucket, share, peek=False) for bucket, share in shares.items())
        taken = {bucket: codec.stamped(rows) for bucket, rows in zip(shares, replies, strict=True) if rows}
        entries = [
            codec.read_entry(packed) for _, packed in sorted(row for rows in taken.values() for row in rows)
        ]
        return entries, ",".join(f"{bucket}:{rows[-1][0]}" for bucket, rows in taken.items())

    async def confirm(self, reader: str, receipt: str) -> None:
        places = [map(int, part.split(":")) for part in receipt.split(",") if part]
        await together(
            self._router.run(bucket, scripts.CONFIRM, pack((reader, stamp))) for bucket, stamp in places
        )
