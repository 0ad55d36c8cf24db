"""The SQL ledger in PostgreSQL."""

import re
import zlib
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import Any

import asyncpg

from billing.backends.sql.database import Row, T, Work, Write
from billing.backends.sql.ledger import SqlLedger
from billing.errors import Unavailable, Unusable

_DIALECT = {
    r"NOW_MS": "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)",
    r"ROWS_OF": "jsonb_array_elements",
    r"AMONG\((.*?)\)": r"= ANY(ARRAY(SELECT jsonb_array_elements_text(\1)))",
    r"JOINED\((.*?)\)": r"string_agg(\1, ',')",
    r"SORTED_TEXT": 'TEXT COLLATE "C"',
    r"SEQUENCE": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    r"WITHOUT ROWID": "",
}

# A frozen proxy loses its locks after a second. Plans made while a table was small must not scan it.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = 1000; SET LOCAL lock_timeout = 1500;
    SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_generic_plan;"""
_LOCK_SPACE = 0x74696C6C  # "till"
_LOCKS = 1024  # accounts share this many, which keeps within PostgreSQL's lock table

_UNFIT = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InvalidSchemaNameError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.UndefinedObjectError,
)
_BAD_DATA = asyncpg.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.ProgramLimitExceededError
_FAILURES = OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError


async def connect(url: str, *, currency: str, lease_seconds: float) -> SqlLedger:
    try:
        return await SqlLedger.open(lambda: Postgres(url), currency, lease_seconds)
    except Unavailable as error:
        if isinstance(error.__cause__, _UNFIT):
            raise Unusable(str(error)) from None
        raise


class Postgres:
    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: Any = None

    async def run(self, work: Work[T]) -> T:
        try:
            if self._connection is None or self._connection.is_closed():
                await self._connect()
            return await work(_Session(self._connection))
        except BaseException as error:
            await self.close()  # which rolls back, without waiting for a server that may be frozen
            if isinstance(error, _BAD_DATA):
                raise ValueError(f"PostgreSQL: {_describe(error)}") from error
            if isinstance(error, _FAILURES):
                raise Unavailable(f"PostgreSQL: {_describe(error)}") from error
            raise

    async def close(self) -> None:
        if self._connection:
            self._connection.terminate()
            self._connection = None

    async def _connect(self) -> None:
        try:
            self._connection = await asyncpg.connect(self._url, statement_cache_size=500)
        except OSError:
            raise
        except ValueError:  # its text may quote a part of the password
            raise Unusable(
                "write the URL as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, percent-encoded"
            ) from None


class _Session:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def fetch(self, sql: str, *parameters: object) -> Sequence[Row]:
        rows: list[Row] = await self._connection.fetch(_translate(sql), *parameters)
        return rows

    async def has_table(self, name: str) -> bool:
        return bool(await self._connection.fetchval("SELECT to_regclass($1) IS NOT NULL", name))

    async def begin(self, accounts: Collection[str] | None) -> None:
        # Advisory locks also cover accounts that have no row yet. In order, they cannot deadlock.
        if accounts is None:
            locking = f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, -1)"
        elif accounts:
            locks = sorted({zlib.crc32(account.encode()) % _LOCKS for account in accounts})
            locking = f"""SELECT pg_advisory_xact_lock_shared({_LOCK_SPACE}, -1);
                SELECT count(pg_advisory_xact_lock({_LOCK_SPACE}, lock)) FROM unnest(ARRAY{locks}) AS lock"""
        else:
            locking = ""
        await self._connection.execute(_BEGIN + locking)

    async def commit(self, writes: Sequence[Write] = ()) -> None:
        if writes:
            statements, parameters = zip(*sorted(writes), strict=True)
            await self._connection.fetch(_as_one(statements), *parameters)
        await self._connection.execute("COMMIT")


def _describe(error: Exception) -> str:
    if isinstance(error, OSError):  # its text names the host, which a mistyped URL can fill with a password
        return f"cannot connect ({type(error).__name__})"
    return str(error).partition("\n")[0]


@lru_cache(maxsize=500)
def _as_one(statements: tuple[str, ...]) -> str:
    """Several writes in one round trip."""
    parts = (f"write{n} AS ({_translate(sql).replace('$1', f'${n}')})" for n, sql in enumerate(statements, 1))
    return f"WITH {', '.join(parts)} SELECT"


@cache
def _translate(sql: str) -> str:
    for word, meaning in _DIALECT.items():
        sql = re.sub(word, meaning, sql)
    return sql
