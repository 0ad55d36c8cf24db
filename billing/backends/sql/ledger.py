"""The parts of the SQL ledger, put together."""

from collections.abc import Callable
from functools import partial
from typing import Self

from billing.backends.sql.database import Database
from billing.backends.sql.feed import SqlFeed
from billing.backends.sql.snapshot import SqlSnapshots
from billing.backends.sql.tables import set_up


class SqlLedger(SqlSnapshots, SqlFeed):
    """Every protocol in `billing.ledger`."""

    @classmethod
    async def open(cls, connect: Callable[[], Database], currency: str, lease_seconds: float) -> Self:
        ledger = cls(connect, currency, lease_seconds)
        try:
            await ledger._chores.run(partial(set_up, currency=currency))
        except BaseException:
            await ledger.close()
            raise
        return ledger
