"""The SQL ledger's lists and sums."""

from collections.abc import AsyncIterator, Sequence

from billing.backends.paging import parse_cursor
from billing.backends.sql.core import SqlCore
from billing.backends.sql.database import to_json
from billing.backends.sql.tables import ACCOUNTS, ENTRIES, KEYS, R, Table
from billing.backends.totals import DIMENSIONS, FIGURES, Tally, plan
from billing.ledger import Dimension
from billing.records import Entry, Key, Total, Wallet

PAGE = 1000


class SqlReports(SqlCore):
    async def list_keys(self, account: str | None = None) -> list[Key]:
        if account is None:
            keys = [key async for page in self._pages(KEYS) for key in page]
        else:
            rows = await self._reports.fetch("SELECT body FROM tokentill_keys WHERE account = $1", account)
            keys = [KEYS.decode(body) for (body,) in rows]
        return sorted(keys, key=lambda key: (key.created_ms, key.id))

    async def list_wallets(self, after: str = "", limit: int = 100, prefix: str = "") -> list[Wallet]:
        start = "id > $1" if after >= prefix else "id >= $1"
        select = f"SELECT body FROM tokentill_accounts WHERE {start} ORDER BY id LIMIT $2"
        rows = await self._reports.fetch(select, max(after, prefix), limit)
        wallets = (ACCOUNTS.decode(body).wallet for (body,) in rows)
        return [wallet for wallet in wallets if wallet.account.startswith(prefix)]

    async def entries(
        self, account: str | None, cursor: str | None = None, limit: int = 100
    ) -> tuple[list[Entry], str | None]:
        owner = () if account is None else (account,)
        rows = await self._reports.fetch(
            f"""SELECT position, body FROM tokentill_entries
            WHERE position < $1 {"AND account = $3" if owner else ""} ORDER BY position DESC LIMIT $2""",
            parse_cursor(cursor),
            limit + 1,
            *owner,
        )
        page = [ENTRIES.decode(body) for _, body in rows[:limit]]
        return page, str(rows[limit - 1][0]) if len(rows) > limit else None

    async def totals(
        self, by: Sequence[Dimension], account: str | None = None, since: str = "", until: str = ""
    ) -> list[Total]:
        grain, first, last = plan(by, account, since, until)
        names = [
            DIMENSIONS[DIMENSIONS.index(dimension)] for dimension in by
        ]  # only known words reach the SQL
        select = f"""
            SELECT {", ".join([*names, *(f"sum({figure})" for figure in FIGURES)])} FROM tokentill_totals
            WHERE grain = $1 AND account AMONG($2) AND day BETWEEN $3 AND $4
            GROUP BY {", ".join(["grain", *names])}
        """
        tally = Tally()

        async def add(accounts: list[str]) -> None:
            for row in await self._reports.fetch(select, grain, to_json(accounts), first, last):
                tally.add(tuple(row[: len(by)]), row[len(by) :])

        if account is not None or grain == "site":
            await add([account or ""])
        else:
            async for page in self._pages(ACCOUNTS, PAGE // 4):
                await add([account.wallet.account for account in page])
        return tally.totals(by)

    async def _pages(self, table: Table[R], size: int = PAGE) -> AsyncIterator[Sequence[R]]:
        """A whole table, in the order of its ids."""
        select = f"""SELECT max(id), JOINED(body)
            FROM (SELECT id, body FROM {table.name} WHERE id > $1 ORDER BY id LIMIT {size}) AS page"""
        after = ""
        while True:
            [(after, bodies)] = await self._reports.fetch(select, after)
            if after is None:
                return
            yield table.decode_joined(bodies)
