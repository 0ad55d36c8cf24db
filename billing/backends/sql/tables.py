"""The tables that hold one JSON record a row, and the setting up of a new database."""

from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Generic, TypeVar

import msgspec

from billing.backends.identity import check_identity, identity
from billing.backends.sql.database import Row, Session, to_json
from billing.records import Counters, Entry, Key, Memo, OpenHold, Wallet

R = TypeVar("R")


class Account(msgspec.Struct):
    wallet: Wallet
    entries: int = 0  # how many it has, which tells a snapshot where to stop
    folded_ms: int = 0  # the time of the latest charge that came from another ledger already folded


class Table(Generic[R]):
    """Records by id, with copies of the fields that queries select by."""

    def __init__(self, name: str, record: type[R], id_of: Callable[[R], str], *copied: str) -> None:
        self.name = f"tokentill_{name}"
        self.id_of = id_of
        self.decode: Callable[[str], R] = msgspec.json.Decoder(record).decode
        self._decode_list = msgspec.json.Decoder(list[record]).decode  # type: ignore[valid-type]
        self._copied = copied
        columns = ("id", "body", *copied)
        cells = (
            f"CAST(value->>{place} AS {'BIGINT' if column.endswith('_ms') else 'TEXT'})"
            for place, column in enumerate(columns)
        )
        self.insert = (
            f"INSERT INTO {self.name} ({', '.join(columns)}) SELECT {', '.join(cells)} FROM ROWS_OF($1)"
        )
        updates = ", ".join(f"{column} = excluded.{column}" for column in columns[1:])
        self.upsert = f"{self.insert} WHERE true ON CONFLICT (id) DO UPDATE SET {updates}"
        self.delete = f"DELETE FROM {self.name} WHERE id AMONG($1)"

    def row(self, id: str, record: R) -> Row:
        return [id, to_json(record), *[getattr(record, field) for field in self._copied]]

    def decode_joined(self, bodies: str | None) -> Sequence[R]:
        records: list[R] = self._decode_list(f"[{bodies}]") if bodies else []
        return records


def memo_id(account: str, name: str) -> str:
    return to_json((account, name))


ACCOUNTS = Table("accounts", Account, lambda account: account.wallet.account)
HOLDS = Table("holds", OpenHold, lambda hold: hold.id, "account", "expires_ms")
ENTRIES = Table("entries", Entry, lambda entry: entry.id, "account")
KEYS = Table("keys", Key, lambda key: key.id, "account")
COUNTERS = Table("counters", Counters, lambda counters: counters.key_id)
MEMOS = Table("memos", Memo, lambda memo: memo_id(memo.account, memo.name), "expires_ms")


async def set_up(session: Session, currency: str) -> None:
    """Create the tables of a new ledger, or check that an old one is of this format and currency."""
    await session.begin(None)
    if not await session.has_table("tokentill_identity"):
        for statement in files(__package__).joinpath("schema.sql").read_text().split(";"):
            await session.fetch(statement)
        await session.fetch("INSERT INTO tokentill_identity VALUES ($1)", identity(currency))
    [(stored,)] = await session.fetch("SELECT format_and_currency FROM tokentill_identity")
    await session.commit()
    check_identity(stored, currency)
