"""The SQL ledger in a SQLite file, which the processes of one machine can share."""

import asyncio
import re
import sqlite3
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from billing.backends.batching import PATIENCE_SECONDS
from billing.backends.sql.database import Row, T, Work, Write
from billing.backends.sql.ledger import SqlLedger
from billing.errors import Unavailable, Unusable

_DIALECT = {
    r"\$(\d)": r"?\1",
    r"NOW_MS": "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)",
    r"ROWS_OF": "json_each",
    r"AMONG\((.*?)\)": r"IN (SELECT value FROM json_each(\1))",
    r"JOINED": "group_concat",
    r"SORTED_TEXT": "TEXT",
    r"SEQUENCE": "INTEGER PRIMARY KEY",
    r"value->>(\d+)": r"json_extract(value, '$[\1]')",  # the operator needs SQLite 3.38
}
_SETTINGS = "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "journal_size_limit = 67108864"
_UNFIT_FILE = sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY
_LOCK_POLL_SECONDS = 0.001


async def connect(url: str, *, currency: str, lease_seconds: float) -> SqlLedger:
    name = url.removeprefix("sqlite:///")
    if name in (url, "", ":memory:"):
        raise Unusable("name a file: sqlite:///relative/path or sqlite:////absolute/path")
    path = Path(name).absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unusable(f"cannot make the directory for {path}: {error.strerror}") from None
    try:
        return await SqlLedger.open(lambda: Sqlite(path), currency, lease_seconds)
    except Unavailable as error:
        if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF in _UNFIT_FILE:
            raise Unusable(f"{path} cannot be a ledger: {error.__cause__}") from None
        raise


class Sqlite:
    """A connection with a thread of its own. A whole piece of work crosses to it at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "tokentill-sqlite")
        self._session: _Session | None = None
        self._closed = False

    async def run(self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._run, work))

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await asyncio.wrap_future(self._thread.submit(self._disconnect))
            self._thread.shutdown(wait=False)

    def _run(self, work: Work[T]) -> T:
        try:
            self._session = self._session or _Session(self._path)
            work(self._session).send(None)  # the session never suspends, so this runs to the end
        except StopIteration as finished:
            result: T = finished.value
            return result
        except BaseException as error:
            self._disconnect()  # which rolls back
            if type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
                raise Unavailable(f"SQLite: {error}") from error
            raise
        raise RuntimeError("work on SQLite awaited something other than its session")

    def _disconnect(self) -> None:
        if self._session:
            self._session.connection.close()
            self._session = None


class _Session:
    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path, timeout=0, isolation_level=None)
        for setting in _SETTINGS:
            self._execute(f"PRAGMA {setting}")

    async def fetch(self, sql: str, *parameters: object) -> Sequence[Row]:
        return self._execute(_translate(sql), parameters)

    async def has_table(self, name: str) -> bool:
        return bool(self._execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    async def begin(self, accounts: Collection[str] | None) -> None:
        self._execute("BEGIN IMMEDIATE")

    async def commit(self, writes: Sequence[Write] = ()) -> None:
        for sql, parameter in writes:
            self._execute(_translate(sql), [parameter])
        self._execute("COMMIT")

    def _execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        # SQLite's own waiting backs off to 100 ms between tries, which lets a busy process starve the rest.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self.connection.execute(sql, parameters).fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(_LOCK_POLL_SECONDS)


@cache
def _translate(sql: str) -> str:
    for word, meaning in _DIALECT.items():
        sql = re.sub(word, meaning, sql)
    return sql
