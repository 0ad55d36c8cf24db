"""What the SQL ledger needs of a database.

Statements are written once, with `$1` for parameters and these words for what the dialects do not share:

    NOW_MS          the database's clock
    ROWS_OF($1)     a table made from a JSON array of arrays, whose cells are `value->>0`, `value->>1`...
    AMONG($1)       follows a column: it is one of the strings in a JSON array
    JOINED(column)  the aggregate that joins text with commas
    SORTED_TEXT     the column type for text that sorts by code point
    SEQUENCE        the column type for a primary key that counts up
    WITHOUT ROWID   as in SQLite
"""

from collections.abc import Callable, Collection, Coroutine, Sequence
from typing import Any, Protocol, TypeVar

import msgspec

from billing.backends.batching import Batcher

T = TypeVar("T")
Row = Sequence[Any]
Write = tuple[str, str]  # a statement, and its one parameter


class Session(Protocol):
    async def fetch(self, sql: str, *parameters: object) -> Sequence[Row]: ...

    async def has_table(self, name: str) -> bool: ...

    async def begin(self, accounts: Collection[str] | None) -> None:
        """Start a transaction that keeps out other writers to these accounts, or with None all others."""

    async def commit(self, writes: Sequence[Write] = ()) -> None:
        """Make these last writes, which must not depend on each other, and end the transaction durably."""


Work = Callable[[Session], Coroutine[Any, Any, T]]


class Database(Protocol):
    """One connection, remade when it is lost."""

    async def run(self, work: Work[T]) -> T:
        """Run work that awaits nothing but its session. A failure rolls back, and raises `Unavailable`."""

    async def close(self) -> None: ...


class Lane:
    """Gives a connection to one piece of work at a time, each within the ledger's timeout."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: Batcher[Work[object]] = Batcher(self._run_one, size=1)

    async def run(self, work: Work[T]) -> T:
        result: T = await self._queue.submit(work)
        return result

    async def fetch(self, sql: str, *parameters: object) -> Sequence[Row]:
        return await self.run(lambda session: session.fetch(sql, *parameters))

    async def close(self) -> None:
        await self._queue.close()
        await self._database.close()

    async def _run_one(self, works: list[Work[object]]) -> list[object]:
        return [await self._database.run(works[0])]


_encode = msgspec.json.Encoder().encode


def to_json(value: object) -> str:
    return _encode(value).decode()
