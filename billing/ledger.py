"""What a ledger must do. `Ledger` and `Keys` are required; the other protocols add features.

Every method answers or raises `Unavailable` within `TIMEOUT_SECONDS`, and is safe to call from many
tasks and processes at once. `totals` and `snapshot` work in steps, each with that much time.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Literal, Protocol, runtime_checkable

from msgspec import UNSET, Struct, UnsetType

from billing.records import Entry, Grant, Hold, Key, Record, Settlement, Total, TransferKind, Wallet

TIMEOUT_SECONDS = 1.5
LEASE_SECONDS = 30.0
FORMAT_VERSION = 1  # of what the built-in ledgers store


class Ledger(Protocol):
    """Wallets and holds. Each method is atomic."""

    lease_seconds: float  # a hold lapses this long after it was taken or last renewed

    async def transfer(self, account: str, amount: int, reference: str, kind: TransferKind) -> Wallet:
        """Change a balance, once per reference. A credit opens the account, and may be zero.

        Only an adjustment may be negative. Raises `Conflict`, `OutOfRange` or `UnknownAccount`.
        """

    async def wallet(self, account: str) -> Wallet | None:
        """The account as it stands, or None if it was never opened."""

    async def reserve(self, hold: Hold) -> Grant:
        """Take a hold, sized by `billing.rules.size`. The same id again gives the same grant.

        Raises `Refused`, `TooRough`, `Suspended` or `UnknownAccount`.
        """

    async def renew(self, holds: Sequence[Hold]) -> None:
        """Extend the leases of those holds that are still open."""

    async def settle(self, settlement: Settlement) -> Wallet:
        """End a hold, and take and record its charge, once, even if the hold has lapsed.

        Raises `UnknownAccount`.
        """

    async def maintain(self) -> None:
        """Release and record lapsed holds. Every proxy calls this every few seconds."""

    async def close(self) -> None: ...


class Keys(Protocol):
    async def put_key(self, key: Key) -> None:
        """Store a key, or replace the one with its id."""

    async def get_key(self, key_id: str) -> Key | None: ...

    async def list_keys(self, account: str | None = None) -> list[Key]:
        """Oldest first, revoked ones included."""


class Backend(Ledger, Keys, Protocol):
    """The least that a proxy can run on."""


class Terms(Struct, frozen=True):
    """Changes to an account's terms."""

    credit_limit: int | UnsetType = UNSET
    markup: int | UnsetType | None = UNSET
    suspended: bool | UnsetType = UNSET


@runtime_checkable
class Accounts(Protocol):
    async def set_terms(self, account: str, terms: Terms) -> Wallet:
        """Raises `UnknownAccount`, or `OutOfRange` for a credit limit below what is owed and held."""

    async def list_wallets(self, after: str = "", limit: int = 100, prefix: str = "") -> list[Wallet]:
        """Accounts in the order of their names."""


Dimension = Literal["day", "account", "key_id", "model"]


@runtime_checkable
class History(Protocol):
    async def entries(
        self, account: str | None, cursor: str | None = None, limit: int = 100
    ) -> tuple[list[Entry], str | None]:
        """A page of one account's entries, or everyone's, newest first; and the next page's cursor."""

    async def totals(
        self, by: Sequence[Dimension], account: str | None = None, since: str = "", until: str = ""
    ) -> list[Total]:
        """Usage from day `since` to day `until`, both included, summed and ordered by `by`."""


@runtime_checkable
class Feed(Protocol):
    """Every entry, at least once, for each named reader, however many proxies read."""

    async def subscribe(self, readers: Sequence[str]) -> None:
        """Declare the readers. Nothing is folded away until each of them has taken it.

        A new reader starts at the oldest entry. One that is left out keeps its place, but soon stops
        holding up the folding.
        """

    async def take(self, reader: str, limit: int = 100) -> tuple[list[Entry], str]:
        """Entries that the reader has not confirmed, each account's in order, and a receipt for them.

        They are withheld from other ledger objects for `lease_seconds`. This one may take them again.
        """

    async def confirm(self, reader: str, receipt: str) -> None: ...


@runtime_checkable
class Memos(Protocol):
    """Short facts about an account that expire, such as which stored responses are its own."""

    async def remember(self, account: str, memos: Mapping[str, str], seconds: int) -> None: ...

    async def recall(self, account: str, names: Sequence[str]) -> list[str | None]: ...


@runtime_checkable
class Portable(Protocol):
    """What `billing.audit` and `billing.archive` need."""

    currency: str

    def snapshot(self) -> AsyncGenerator[Sequence[Record], None]:
        """All that the ledger holds, in pages: wallets and holds, then entries oldest first, then the rest.

        An account's wallet, holds and entries are of one instant, even under traffic. Keys come last,
        so that nobody can spend from an unfinished import.
        """

    async def is_empty(self) -> bool: ...

    async def restore(self, records: Sequence[Record]) -> None:
        """Store the next page of another ledger's snapshot."""
