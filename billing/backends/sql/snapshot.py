"""Reading all of the SQL ledger out, and all of another in."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

from billing.backends import totals
from billing.backends.sql import steps
from billing.backends.sql.book import Book, Step
from billing.backends.sql.database import Session
from billing.backends.sql.reports import PAGE, SqlReports
from billing.backends.sql.tables import ACCOUNTS, COUNTERS, ENTRIES, HOLDS, KEYS, MEMOS, Account, Table
from billing.records import Bookmark, Counters, Entry, Key, Memo, OpenHold, Record, Total, Wallet

# One statement, so that the accounts and their holds are of one instant.
_ACCOUNTS_AND_HOLDS = f"""
    WITH page AS (SELECT id, body FROM tokentill_accounts WHERE id > $1 ORDER BY id LIMIT {PAGE})
    SELECT max(id), JOINED(body),
        (SELECT JOINED(body) FROM tokentill_holds WHERE account IN (SELECT id FROM page))
    FROM page
"""
_ENTRIES = f"SELECT position, body FROM tokentill_entries WHERE position > $1 ORDER BY position LIMIT {PAGE}"
_TOTALS = f"""
    SELECT {", ".join(totals.DIMENSIONS + totals.FIGURES)} FROM tokentill_totals
    WHERE grain = 'daily' AND (account, day, key_id, model) > ($2, $1, $3, $4)
    ORDER BY account, day, key_id, model LIMIT {PAGE}
"""
_BOOKMARK = """
    INSERT INTO tokentill_readers (id, position) SELECT $1, coalesce(max(position), 0) FROM tokentill_entries
    WHERE true ON CONFLICT (id) DO UPDATE SET position = excluded.position
"""


class SqlSnapshots(SqlReports):
    async def snapshot(self) -> AsyncGenerator[Sequence[Record], None]:
        unread: dict[str, int] = {}  # how many entries each account had when its wallet was read
        after = ""
        while True:
            [(after, bodies, holds)] = await self._reports.fetch(_ACCOUNTS_AND_HOLDS, after)
            if after is None:
                break
            accounts = ACCOUNTS.decode_joined(bodies)
            unread.update((account.wallet.account, account.entries) for account in accounts)
            yield [*(account.wallet for account in accounts), *HOLDS.decode_joined(holds)]
        async for history in self._history(unread):
            yield history
        names = ("", "", "", "")
        while rows := await self._reports.fetch(_TOTALS, *names):
            yield [totals.total_of(row[:4], row[4:]) for row in rows]
            names = tuple(rows[-1][:4])
        tables: list[Table[Any]] = [COUNTERS, MEMOS, KEYS]
        for table in tables:
            async for page in self._pages(table):
                yield page

    async def is_empty(self) -> bool:
        tables = " OR ".join(f"EXISTS (SELECT 1 FROM {table.name})" for table in (ACCOUNTS, KEYS))
        [(has_rows,)] = await self._reports.fetch(f"SELECT {tables}")
        return not has_rows

    async def restore(self, records: Sequence[Record]) -> None:
        rows: list[Record] = []
        for record in records:
            if isinstance(record, Bookmark):
                await self._store(rows)
                await self._place(record.reader)
                rows = []
            else:
                rows.append(record)
        await self._store(rows)

    async def _history(self, unread: dict[str, int]) -> AsyncIterator[list[Record]]:
        """Each account's first so many entries, with the readers' bookmarks among them."""
        readers = list(
            await self._reports.fetch("SELECT position, id FROM tokentill_readers ORDER BY 1 DESC")
        )
        [(head,)] = await self._reports.fetch("SELECT coalesce(max(position), 0) FROM tokentill_entries")
        position = 0
        while position < head:
            page: list[Record] = []
            rows = await self._reports.fetch(_ENTRIES, position)
            for position, body in rows:
                while readers and readers[-1][0] < position:
                    page.append(Bookmark(readers.pop()[1]))
                entry = ENTRIES.decode(body)
                if unread.get(entry.account):
                    unread[entry.account] -= 1
                    page.append(entry)
            yield page
        yield [Bookmark(reader) for _, reader in readers]

    async def _store(self, records: list[Record]) -> None:
        accounts = {record.account for record in records if not isinstance(record, Bookmark)}
        needs = [(ACCOUNTS, account) for account in accounts]
        await self._steps.submit(Step(list(accounts), needs, _restore, (records,)))

    async def _place(self, reader: str) -> None:
        async def place(session: Session) -> None:
            await session.begin(None)
            await session.commit([(_BOOKMARK, reader)])

        await self._chores.run(place)


async def _restore(book: Book, records: list[Record]) -> None:
    for record in records:
        match record:
            case Wallet():
                book.put(ACCOUNTS, Account(record))
            case Entry():
                account = book.get(ACCOUNTS, record.account) or Account(Wallet(record.account))
                if record.kind == "folded":
                    account.folded_ms = max(account.folded_ms, record.at_ms)
                steps.record(book, account, record)
            case Total():
                book.count(*totals.split(record))
            case OpenHold():
                book.put(HOLDS, record)
            case Counters():
                book.put(COUNTERS, record)
            case Memo():
                book.put(MEMOS, record)
            case Key():
                book.put(KEYS, record)
