"""How a ledger says no."""

from typing import Literal

from billing.records import LimitName


class LedgerError(Exception):
    """Its message is safe to show: it holds no password and no content."""


class Unavailable(LedgerError):
    """The ledger did not answer in time. The operation may or may not have been applied."""


class Unusable(LedgerError):
    """The URL, the server's settings, the currency or the stored format rules this ledger out."""


class BadArchive(Unusable):
    """The file is not a whole export that this ledger can take. Nothing was imported."""


class UnknownAccount(LedgerError):
    """No credit has opened this account."""


class Conflict(LedgerError):
    """The reference was already used for another transfer."""


class OutOfRange(LedgerError):
    """The change would take a balance past the maximum, or below what is held and allowed."""


class Suspended(LedgerError):
    """The account may not spend."""


class TooRough(LedgerError):
    """A rough hold would not be a trifle: count the input properly and ask again."""


class Refused(LedgerError):
    """A hold does not fit the wallet or one of its key's limits. Nothing was held or counted."""

    def __init__(
        self,
        budget: Literal["wallet"] | LimitName,
        *,
        cap: int,
        needed: int,
        available: int,
        busy: bool,
        lifts_in_ms: int = 0,
    ) -> None:
        super().__init__(f"{budget}: {needed} needed, {available} available")
        self.budget = budget
        self.cap = cap  # the output cap that `needed` stands for
        self.needed = needed  # in the budget's own unit: nanos, tokens or requests
        self.available = available
        self.busy = busy  # only holds in flight are in the way
        self.lifts_in_ms = lifts_in_ms  # until a limit's window ends
