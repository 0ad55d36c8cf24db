"""The arithmetic of wallets and holds, for every ledger written in Python. Redis has the same in Lua."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import UNSET
from msgspec.structs import asdict, replace

from billing.errors import Conflict, OutOfRange, Refused, TooRough
from billing.ledger import Terms
from billing.money import MAX_BALANCE, MAX_CREDIT_LIMIT, format_amount
from billing.records import Grant, Hold, LimitName, TransferKind, Wallet

CALL_SHARE = 20  # a call that names no cap aims to hold at most a twentieth of a budget
ROUGH_SHARE = 100  # a rough input bound may take at most a hundredth of what is free


class Budget(NamedTuple):
    """The wallet, or one of a key's limits, as a hold finds it."""

    name: Literal["wallet"] | LimitName
    left: int  # with holds in flight not taken off: they never lower a cap
    held: int
    lifts_in_ms: int = 0


def demand(hold: Hold, budget: str) -> tuple[int, int]:
    """What a hold takes from a budget, in the budget's unit: a fixed part, and a part per token of cap."""
    if budget == "requests_per_minute":
        return 1, 0
    if budget == "tokens_per_minute":
        return hold.input_tokens, hold.choices
    return hold.base, hold.step


def fit_cap(hold: Hold, budgets: Iterable[Budget]) -> int:
    """The largest cap that is fair to every budget, and never less than `least_cap`."""
    cap = hold.most_cap
    for budget in budgets:
        fixed, step = demand(hold, budget.name)
        if step:
            share = (budget.left // CALL_SHARE - fixed) // step
            everything = (budget.left - fixed) // step
            cap = min(cap, max(share, min(hold.usual_cap, everything)))
    return max(cap, hold.least_cap)


def size(hold: Hold, budgets: list[Budget]) -> Grant:
    """Size a hold, or raise `Refused` or `TooRough`."""
    cap = fit_cap(hold, budgets)
    refusal = None
    for budget in budgets:
        fixed, step = demand(hold, budget.name)
        needed, free = fixed + cap * step, budget.left - budget.held
        counts_input = budget.name != "requests_per_minute"
        if hold.rough and counts_input and (needed > free or fixed > free // ROUGH_SHARE):
            raise TooRough
        # A lasting refusal outranks one that waiting would cure.
        if needed > free and (refusal is None or (refusal.busy and needed > budget.left)):
            refusal = Refused(
                budget.name,
                cap=cap,
                needed=needed,
                available=max(free, 0),
                busy=needed <= budget.left,
                lifts_in_ms=budget.lifts_in_ms,
            )
    if refusal:
        raise refusal
    return Grant(cap, hold.base + cap * hold.step)


def collectable(cost: int, hold_amount: int, available: int) -> int:
    """How much of a cost can be taken: its own hold, then what no other call holds."""
    return max(0, min(cost, hold_amount + available))


def check_transfer(account: str, amount: int, kind: TransferKind) -> None:
    """Refuse a transfer that no wallet could take."""
    if not account or "\0" in account:
        raise ValueError("an account's name must not be empty or hold a NUL")
    if amount < 0 and kind != "adjustment":
        raise OutOfRange(f"a {kind} cannot be negative: use an adjustment")
    if abs(amount) > MAX_BALANCE:
        raise OutOfRange(f"an amount cannot pass {format_amount(MAX_BALANCE)}")


def check_replay(amount: int, kind: str, first_amount: int, first_kind: str) -> None:
    """A reference may come again only with the transfer that it first came with."""
    if (amount, kind) != (first_amount, first_kind):
        raise Conflict(
            f"this reference was used for another transfer: {first_kind} of {format_amount(first_amount)}"
        )


def after_transfer(wallet: Wallet, amount: int) -> Wallet:
    if wallet.balance + amount > MAX_BALANCE:
        raise OutOfRange(f"a balance cannot pass {format_amount(MAX_BALANCE)}")
    if wallet.available + amount < 0:
        raise OutOfRange(f"only {format_amount(wallet.available)} is available to take away")
    return replace(wallet, balance=wallet.balance + amount)


def check_terms(terms: Terms) -> None:
    """Refuse terms that no wallet could take."""
    if terms.credit_limit is not UNSET and not 0 <= terms.credit_limit <= MAX_CREDIT_LIMIT:
        raise OutOfRange(f"a credit limit must be from 0 to {format_amount(MAX_CREDIT_LIMIT)}")
    if isinstance(terms.markup, int) and abs(terms.markup) > MAX_BALANCE:
        raise OutOfRange(f"a markup cannot pass {format_amount(MAX_BALANCE)} percent")


def after_terms(wallet: Wallet, terms: Terms) -> Wallet:
    changed = replace(wallet, **{name: value for name, value in asdict(terms).items() if value is not UNSET})
    if changed.available < 0:
        raise OutOfRange(
            f"the credit limit must cover the {format_amount(wallet.held - wallet.balance)} owed and held"
        )
    return changed
