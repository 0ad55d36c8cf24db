"""Random operations from a seed, checked against a model that shares no code with any ledger."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable
from typing import Any

import pytest

from billing.audit import audit
from billing.contract.kit import (
    SHORT_LEASE,
    Connect,
    Fixtures,
    charging,
    hold_of,
    releasing,
    stay_within_the_day,
)
from billing.errors import Conflict, OutOfRange, Refused, Suspended, TooRough
from billing.ledger import Accounts, Backend, History, Portable, Terms
from billing.records import Grant, Hold, LimitName, Settlement, TransferKind, Wallet

_LIMITS: list[dict[LimitName, int]] = [
    {},
    {},
    {"requests_per_minute": 12, "tokens_per_minute": 6000},
    {"daily_spend": 9000, "monthly_spend": 8000},
]


class Model:
    """One account. Each method answers what a ledger should: a value, or the class of an error."""

    def __init__(self, account: str) -> None:
        self.account = account
        self.credit_limit = 0
        self.suspended = False
        self.transfers: dict[str, tuple[int, str]] = {}
        self.taken: dict[str, int] = {}
        self.costs: dict[str, int] = {}
        self.open: dict[str, tuple[Hold, Grant]] = {}
        self.requests: Counter[str] = Counter()
        self.used: Counter[str] = Counter()  # by key; in these charges, tokens and cost are equal

    @property
    def wallet(self) -> Wallet:
        balance = sum(amount for amount, _ in self.transfers.values()) - sum(self.taken.values())
        held = sum(grant.amount for _, grant in self.open.values())
        return Wallet(self.account, balance, held, self.credit_limit, None, self.suspended)

    def transfer(self, amount: int, reference: str, kind: str) -> object:
        if reference in self.transfers:
            return self.wallet if self.transfers[reference] == (amount, kind) else Conflict
        if self.wallet.available + amount < 0:
            return OutOfRange
        self.transfers[reference] = amount, kind
        return self.wallet

    def set_terms(self, credit_limit: int, suspended: bool) -> object:
        if self.wallet.balance + credit_limit < self.wallet.held:
            return OutOfRange
        self.credit_limit, self.suspended = credit_limit, suspended
        return self.wallet

    def reserve(self, hold: Hold) -> object:
        if hold.id in self.open:
            return self.open[hold.id][1]
        if self.suspended:
            return Suspended
        budgets = self._budgets(hold)

        def is_fair(cap: int) -> bool:
            return all(
                (need := fixed + cap * step) * 20 <= left or (cap <= hold.usual_cap and need <= left)
                for left, _, fixed, step in budgets
            )

        cap = max(filter(is_fair, range(hold.least_cap, hold.most_cap + 1)), default=hold.least_cap)
        fits = all(fixed + cap * step <= left - held for left, held, fixed, step in budgets)
        if hold.rough and not (fits and all(fixed * 100 <= left - held for left, held, fixed, _ in budgets)):
            return TooRough
        if not fits or self.requests[hold.key_id] == hold.limits.get("requests_per_minute"):
            return Refused
        self.requests[hold.key_id] += 1
        self.open[hold.id] = hold, Grant(cap, hold.base + cap * hold.step)
        return self.open[hold.id][1]

    def settle(self, settlement: Settlement) -> Wallet:
        self.open.pop(settlement.id, None)
        if (charge := settlement.charge) and charge.id not in self.taken:
            self.taken[charge.id] = min(charge.cost, self.wallet.available)
            self.costs[charge.id] = charge.cost
            self.used[charge.key_id] += charge.cost
        return self.wallet

    def _budgets(self, hold: Hold) -> list[tuple[int, int, int, int]]:
        """What is left, what is held, and the hold's need: a fixed part and a part per token."""
        budgets = [(self.wallet.funds, self.wallet.held, hold.base, hold.step)]
        others = [(other, grant) for other, grant in self.open.values() if other.key_id == hold.key_id]
        for limit, allowed in hold.limits.items():
            left = allowed - self.used[hold.key_id]
            if limit == "tokens_per_minute":
                held = sum(other.input_tokens + grant.cap * other.choices for other, grant in others)
                budgets.append((left, held, hold.input_tokens, hold.choices))
            elif limit != "requests_per_minute":
                budgets.append((left, sum(grant.amount for _, grant in others), hold.base, hold.step))
        return budgets


class Traffic:
    """Does the same things to one account in a ledger and in the model."""

    def __init__(self, ledger: Backend, account: str, seed: int) -> None:
        self.ledger = ledger
        self.model = Model(account)
        self.random = random.Random(f"{seed} {account}")
        self.unsettled: list[Hold] = []
        self.settled: list[Settlement] = []

    async def run(self, steps: int) -> None:
        actions = [self.reserve] * 5 + [self.settle] * 4 + [self.transfer] * 2 + [self.replay] * 2
        if isinstance(self.ledger, Accounts):
            actions.append(self.set_terms)
        for _ in range(steps):
            await self.random.choice(actions)()

    async def transfer(self) -> None:
        kinds: list[TransferKind] = ["credit", "credit", "refund", "adjustment"]
        kind = self.random.choice(kinds) if self.model.transfers else "credit"
        amount = self.random.choice([-3000, -1, 50] if kind == "adjustment" else [0, 700, 20_000])
        reference = str(self.random.randrange(40))
        expected = self.model.transfer(amount, reference, kind)
        assert await _outcome(self.ledger.transfer(self.model.account, amount, reference, kind)) == expected

    async def set_terms(self) -> None:
        assert isinstance(self.ledger, Accounts)
        credit_limit, suspended = self.random.choice([0, 500, 5000]), self.random.random() < 0.1
        terms = Terms(credit_limit=credit_limit, suspended=suspended)
        expected = self.model.set_terms(credit_limit, suspended)
        assert await _outcome(self.ledger.set_terms(self.model.account, terms)) == expected

    async def reserve(self, through: Backend | None = None) -> Hold:
        pick, key = self.random.randint, self.random.randrange(len(_LIMITS))
        least, usual, most = sorted(pick(1, 200) for _ in range(3))
        hold = hold_of(
            pick(0, 400),
            self.model.account,
            key_id=f"key_{key}_{self.model.account}",
            step=pick(1, 12),
            input_tokens=pick(0, 100),
            choices=pick(1, 3),
            least_cap=least,
            usual_cap=usual,
            most_cap=most,
            rough=pick(1, 5) == 1,
            limits=_LIMITS[key],
        )
        expected = self.model.reserve(hold)
        assert await _outcome((through or self.ledger).reserve(hold)) == expected
        if isinstance(expected, Grant):
            self.unsettled.append(hold)
        return hold

    async def settle(self) -> None:
        if self.unsettled:
            hold = self.unsettled.pop(self.random.randrange(len(self.unsettled)))
            cost = self.random.choice([None, 0, *(self.random.randint(1, most) for most in (200, 200, 3000))])
            settlement = releasing(hold) if cost is None else charging(hold, cost)
            self.settled.append(settlement)
            assert await self.ledger.settle(settlement) == self.model.settle(settlement)

    async def replay(self) -> None:
        if self.settled:
            assert await self.ledger.settle(self.random.choice(self.settled)) == self.model.wallet
        if self.model.open:
            hold, grant = self.random.choice(list(self.model.open.values()))
            assert await self.ledger.reserve(hold) == grant


async def _outcome(call: Awaitable[Any]) -> object:
    try:
        return await call
    except (Conflict, OutOfRange, Refused, Suspended, TooRough) as error:
        return type(error)


class ModelContract(Fixtures):
    @pytest.mark.parametrize("seed", [1, 2])
    async def test_random_traffic_agrees_with_the_model(
        self, ledger: Backend, connect: Connect, seed: int
    ) -> None:
        await stay_within_the_day()
        dying = await connect(lease_seconds=SHORT_LEASE)
        accounts = [Traffic(ledger, f"{{account}} {number}", seed) for number in range(8)]
        await asyncio.gather(*(each.transfer() for each in accounts))
        for _ in range(8):
            await asyncio.gather(*(each.run(15) for each in accounts))
            doomed = await asyncio.gather(*(each.reserve(through=dying) for each in accounts))
            await asyncio.sleep(SHORT_LEASE * 5)
            await ledger.maintain()
            for each, hold in zip(accounts, doomed, strict=True):
                each.model.open.pop(hold.id, None)
                assert await ledger.wallet(each.model.account) == each.model.wallet

        if isinstance(ledger, History):
            found = {
                total.account: (total.cost, total.uncovered) for total in await ledger.totals(["account"])
            }
            for model in (each.model for each in accounts):
                cost = sum(model.costs.values())
                assert found.get(model.account, (0, 0)) == (cost, cost - sum(model.taken.values()))
        if isinstance(ledger, Portable):
            assert (await audit(ledger)).discrepancies == []
