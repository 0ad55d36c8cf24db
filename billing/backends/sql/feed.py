"""The SQL ledger's feed: each reader has a position, and one taker at a time."""

import secrets
from collections.abc import Sequence
from functools import cached_property

from billing.backends.sql.core import SqlCore
from billing.backends.sql.database import Row, Session, to_json
from billing.backends.sql.tables import ENTRIES
from billing.records import Entry

_ADD_READERS = """INSERT INTO tokentill_readers (id) SELECT value->>0 FROM ROWS_OF($1) WHERE true
    ON CONFLICT (id) DO NOTHING"""
_PLACE = "SELECT position, taker = $2 OR taken_until_ms <= NOW_MS FROM tokentill_readers WHERE id = $1"
_HEAD = "SELECT coalesce(max(position), 0) FROM tokentill_entries"
_LEASE = """INSERT INTO tokentill_readers (id, taker, taken_until_ms) VALUES ($1, $2, NOW_MS + $3)
    ON CONFLICT (id) DO UPDATE SET taker = excluded.taker, taken_until_ms = excluded.taken_until_ms"""
_CONFIRM = "UPDATE tokentill_readers SET position = $2, taken_until_ms = 0 WHERE id = $1 AND position < $2"


class SqlFeed(SqlCore):
    @cached_property
    def _taker(self) -> str:
        return secrets.token_hex(8)

    async def subscribe(self, readers: Sequence[str]) -> None:
        async def add(session: Session) -> None:
            await session.begin(_locks(readers))
            await session.commit([(_ADD_READERS, to_json([[reader] for reader in readers]))])

        await self._chores.run(add)

    async def take(self, reader: str, limit: int = 100) -> tuple[list[Entry], str]:
        async def place(session: Session) -> int | None:
            """The reader's position, unless someone else has its lease."""
            position, is_free = (await session.fetch(_PLACE, reader, self._taker) or [(0, True)])[0]
            return int(position) if is_free else None

        async def lease(session: Session) -> Sequence[Row]:
            [(head,)] = await session.fetch(_HEAD)
            if (position := await place(session)) is None or position >= head:
                return []
            # Positions are drawn before their commits, so let every writer finish that may be below the head.
            await session.begin(None)
            await session.commit()
            await session.begin(_locks([reader]))
            rows: Sequence[Row] = []
            if (position := await place(session)) is not None and position < head:
                await session.fetch(_LEASE, reader, self._taker, self._lease_ms)
                select = """SELECT position, body FROM tokentill_entries
                    WHERE position > $1 AND position <= $2 ORDER BY position LIMIT $3"""
                rows = await session.fetch(select, position, head, limit)
            await session.commit()
            return rows

        rows = await self._chores.run(lease)
        return [ENTRIES.decode(body) for _, body in rows], str(rows[-1][0]) if rows else ""

    async def confirm(self, reader: str, receipt: str) -> None:
        async def advance(session: Session) -> None:
            await session.begin(_locks([reader]))
            await session.fetch(_CONFIRM, reader, int(receipt))
            await session.commit()

        if receipt:
            await self._chores.run(advance)


def _locks(readers: Sequence[str]) -> list[str]:
    """A reader is locked as if it were an account."""
    return [f"reader {reader}" for reader in readers]
