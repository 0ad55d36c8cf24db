"""Balances and transfers."""

import asyncio

import pytest

from billing.contract.kit import ACCOUNT, AWKWARD_NAMES, Connect, Fixtures, fund, hold_of, money, spend
from billing.errors import Conflict, OutOfRange, UnknownAccount, Unusable
from billing.ledger import Backend
from billing.money import MAX_BALANCE
from billing.records import Wallet


class WalletsContract(Fixtures):
    async def test_only_a_credit_opens_an_account(self, ledger: Backend) -> None:
        for refused in (
            ledger.transfer(ACCOUNT, 5, "a", "refund"),
            ledger.transfer(ACCOUNT, 5, "b", "adjustment"),
            ledger.reserve(hold_of(0)),
        ):
            with pytest.raises(UnknownAccount):
                await refused
        assert await ledger.wallet(ACCOUNT) is None
        assert await ledger.wallet("") is None
        assert await ledger.transfer(ACCOUNT, 0, "a", "credit") == Wallet(ACCOUNT)

    async def test_a_reference_is_used_once_per_account(self, ledger: Backend, connect: Connect) -> None:
        proxies = [ledger, await connect()] * 5
        wallets = await asyncio.gather(
            *(each.transfer(ACCOUNT, 100, "invoice", "credit") for each in proxies)
        )
        assert set(wallets) == {Wallet(ACCOUNT, 100)}
        with pytest.raises(Conflict):
            await ledger.transfer(ACCOUNT, 101, "invoice", "credit")
        with pytest.raises(Conflict):
            await ledger.transfer(ACCOUNT, 100, "invoice", "refund")
        assert await ledger.transfer("other", 7, "invoice", "credit") == Wallet("other", 7)
        assert await money(ledger) == (100, 0)

    async def test_only_an_adjustment_takes_money_and_never_what_is_held(self, ledger: Backend) -> None:
        await fund(ledger, 100)
        await ledger.reserve(hold_of(30))
        for refused in (
            ledger.transfer(ACCOUNT, -1, "r", "credit"),
            ledger.transfer(ACCOUNT, -1, "r", "refund"),
            ledger.transfer(ACCOUNT, -71, "r", "adjustment"),
        ):
            with pytest.raises(OutOfRange):
                await refused
        for _ in range(2):
            assert await ledger.transfer(ACCOUNT, -70, "r", "adjustment") == Wallet(ACCOUNT, 30, 30)

    async def test_amounts_are_exact_up_to_the_maximum(self, ledger: Backend) -> None:
        await fund(ledger, MAX_BALANCE - 1)
        for too_much in 2, MAX_BALANCE + 1, 10**30:
            with pytest.raises(OutOfRange):
                await fund(ledger, too_much)
        await fund(ledger, 1)
        await spend(ledger, 1)
        assert (await ledger.reserve(hold_of(MAX_BALANCE - 3))).amount == MAX_BALANCE - 3
        assert await money(ledger) == (MAX_BALANCE - 1, MAX_BALANCE - 3)

    async def test_names_and_references_are_only_text(self, ledger: Backend) -> None:
        names = [*AWKWARD_NAMES, "a", "A", "7", "x" * 128]
        for number, name in enumerate(names):
            await ledger.transfer(name, number, name * 2, "credit")
            await ledger.transfer(name, 100, "b:c", "credit")
            await spend(ledger, 100, name)
        await ledger.transfer("a:b", 0, "c", "credit")  # which is not account "a" with reference "b:c"
        for number, name in enumerate(names):
            assert await ledger.wallet(name) == Wallet(name, number)

    async def test_a_ledger_keeps_its_money_and_its_currency(self, connect: Connect) -> None:
        first = await connect(currency="EUR")
        await fund(first, 5)
        await first.close()
        with pytest.raises(Unusable, match="EUR"):
            await connect(currency="USD")
        assert await money(await connect(currency="EUR")) == (5, 0)
