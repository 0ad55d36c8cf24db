"""The optional protocols."""

import asyncio
import io
from typing import Any

import pytest

from billing.archive import export_ledger
from billing.audit import audit
from billing.contract.kit import (
    ACCOUNT,
    AWKWARD_NAMES,
    SHORT_LEASE,
    Connect,
    Fixtures,
    abandon,
    charging,
    fund,
    hold_of,
    money,
    now_ms,
    releasing,
    spend,
)
from billing.errors import OutOfRange, Suspended, UnknownAccount
from billing.ledger import Feed, Terms
from billing.limits import DAY_MS
from billing.money import MAX_BALANCE, MAX_CREDIT_LIMIT
from billing.records import Entry, Total, Wallet
from billing.usage import Usage

JANUARY_31 = 1_706_659_200_000  # 2024


class AccountsContract(Fixtures):
    async def test_terms_change_only_what_is_named(self, ledger: Any) -> None:
        with pytest.raises(UnknownAccount):
            await ledger.set_terms(ACCOUNT, Terms(markup=1))
        await fund(ledger, 5)
        assert await ledger.set_terms(ACCOUNT, Terms(markup=0)) == Wallet(ACCOUNT, 5, markup=0)
        assert await ledger.set_terms(ACCOUNT, Terms(credit_limit=9)) == Wallet(ACCOUNT, 5, 0, 9, markup=0)
        await ledger.set_terms(ACCOUNT, Terms(markup=None))
        assert await ledger.wallet(ACCOUNT) == Wallet(ACCOUNT, 5, 0, 9)

    async def test_a_balance_may_fall_to_the_credit_limit(self, ledger: Any) -> None:
        await fund(ledger, MAX_BALANCE)
        await ledger.set_terms(ACCOUNT, Terms(credit_limit=MAX_CREDIT_LIMIT))
        await ledger.settle(charging(hold_of(0), 2**53 + 1))
        assert await money(ledger) == (-MAX_CREDIT_LIMIT, 0)
        for credit_limit in -1, MAX_CREDIT_LIMIT - 1, MAX_CREDIT_LIMIT + 1:
            with pytest.raises(OutOfRange):
                await ledger.set_terms(ACCOUNT, Terms(credit_limit=credit_limit, suspended=True))
        assert await fund(ledger, 1) == Wallet(ACCOUNT, 1 - MAX_CREDIT_LIMIT, 0, MAX_CREDIT_LIMIT)

    async def test_a_suspended_account_pays_for_what_it_started(self, ledger: Any) -> None:
        await fund(ledger, 100)
        await ledger.reserve(hold := hold_of(10))
        await ledger.set_terms(ACCOUNT, Terms(suspended=True))
        with pytest.raises(Suspended):
            await ledger.reserve(hold_of(1))
        assert await ledger.settle(charging(hold, 3)) == Wallet(ACCOUNT, 97, suspended=True)

    async def test_accounts_are_listed_by_name(self, ledger: Any) -> None:
        names = sorted([*AWKWARD_NAMES, "a", "Z"])
        await asyncio.gather(*(fund(ledger, 1, name) for name in names))
        assert await ledger.list_wallets(limit=4) == [Wallet(name, 1) for name in names[:4]]
        assert await ledger.list_wallets(after=names[3]) == [Wallet(name, 1) for name in names[4:]]
        for prefix, after, expected in (
            ("a", "", 5),
            ("a", "a", 4),
            ("a_", "", 1),
            ("%", "", 0),
            ("漢", "b", 1),
        ):
            assert len(await ledger.list_wallets(after, prefix=prefix)) == expected


class HistoryContract(Fixtures):
    async def test_entries_tell_what_happened(self, ledger: Any, connect: Connect) -> None:
        await ledger.transfer(ACCOUNT, 100, "invoice {é}", "credit")
        await ledger.reserve(released := hold_of(1))
        await ledger.settle(releasing(released))
        await abandon(await connect(lease_seconds=SHORT_LEASE), lapsed := hold_of(40))
        usage = Usage(1, 2, 3, 4, 5, 6, {"search": 2})
        late = charging(lapsed, 130, usage=usage, markup=7, tier="flex", fees={"search": 8}, estimated=True)
        await ledger.settle(late)

        (used, lapse, credit), cursor = await ledger.entries(ACCOUNT)
        assert cursor is None
        assert (used.id, used.kind, used.amount, used.uncovered, used.charge) == (
            late.id,
            "usage",
            -100,
            30,
            late.charge,
        )
        assert (lapse.kind, lapse.amount, lapse.held) == ("lapse", 0, 40)
        assert (credit.kind, credit.amount, credit.reference) == ("credit", 100, "invoice {é}")
        assert len({used.id, lapse.id, credit.id}) == 3
        assert abs(credit.at_ms - now_ms()) < 60_000

    async def test_pages_run_newest_first_while_entries_are_added(self, ledger: Any) -> None:
        for number in range(12):
            await fund(ledger, number, "abc"[number % 3])
        for account, expected in (None, range(11, -1, -1)), ("a", [9, 6, 3, 0]), ("nobody", []):
            entries, cursor = await ledger.entries(account, limit=3)
            while cursor:
                await fund(ledger, 99, "b")
                page, cursor = await ledger.entries(account, cursor, 3)
                assert page
                entries += page
            assert [entry.amount for entry in entries] == list(expected)
        with pytest.raises(ValueError, match="cursor"):
            await ledger.entries(None, "nonsense")

    async def test_totals_are_summed_by_any_dimensions(self, ledger: Any) -> None:
        assert await ledger.totals([]) == []
        await fund(ledger, 1000, "a")
        await fund(ledger, 1000, "b:c")
        for day, account, model, cost in (
            (0, "a", "x", 1),
            (0, "a", "y", 2),
            (1, "a", "x", 4),
            (2, "b:c", "x", 8),
        ):
            at_ms = JANUARY_31 + (day + 1) * DAY_MS - 1
            await spend(
                ledger, cost, account, model=model, at_ms=at_ms, usage=Usage(1, 2, 3, 4, 5), provider_cost=1
            )

        async def costs(by: list[str], **where: str) -> list[tuple[object, ...]]:
            return [
                (*(getattr(total, name) for name in by), total.cost)
                for total in await ledger.totals(by, **where)
            ]

        assert await ledger.totals([]) == [Total("", "", "", "", 4, 4, 8, 28, 20, 15, 4, 0)]
        assert await costs(["model", "day"], until="2024-02-01") == [
            ("x", "2024-01-31", 1),
            ("x", "2024-02-01", 4),
            ("y", "2024-01-31", 2),
        ]
        assert await costs(["key_id"]) == [("key_a", 7), ("key_b:c", 8)]
        assert await costs(["account"], since="2024-02-01", until="2024-02-29") == [("a", 4), ("b:c", 8)]
        assert await costs(["account"], until="2024-02-01") == [("a", 7)]
        assert await costs(["account"], since="2024-02-02") == [("b:c", 8)]
        assert await costs(["day"], account="a") == [("2024-01-31", 3), ("2024-02-01", 4)]
        assert await costs(["model"], account="b") == []


async def drain(ledger: Feed, reader: str) -> list[Entry]:
    """Take and confirm all that waits for a reader."""
    entries: list[Entry] = []
    while True:
        batch, receipt = await ledger.take(reader, 7)
        assert len(batch) <= 7
        if not batch:
            return entries
        entries += batch
        await ledger.confirm(reader, receipt)


class FeedContract(Fixtures):
    async def test_each_reader_gets_every_entry_in_its_accounts_order(self, ledger: Any) -> None:
        await fund(ledger, 0, "a")
        await ledger.subscribe(["stuck", "working"])
        for number in range(1, 20):
            await fund(ledger, number, "abc"[number % 3])
        stuck, _ = await ledger.take("stuck", 5)
        entries = await drain(ledger, "working")
        assert len(entries) == 20
        assert [entry.amount for entry in entries if entry.account == "a"] == list(range(0, 20, 3))
        assert (await ledger.take("stuck", 5))[0] == stuck
        assert set(await drain(ledger, "stuck")) == set(entries)

    async def test_a_batch_goes_to_one_proxy_until_its_lease_ends(
        self, ledger: Any, connect: Connect
    ) -> None:
        await ledger.subscribe(["one", "two"])
        await fund(ledger, 1)
        _, receipt = await ledger.take("one")
        dying = await connect(lease_seconds=SHORT_LEASE)
        assert (await dying.take("one"))[0] == []
        await ledger.confirm("one", receipt)
        await fund(ledger, 2)
        assert [entry.amount for entry in await drain(dying, "one")] == [2]

        _, stale = await dying.take("two", 1)
        await asyncio.sleep(SHORT_LEASE * 5)
        assert len(await drain(ledger, "two")) == 2
        await dying.confirm("two", stale)
        assert await drain(ledger, "two") == []

    async def test_nothing_is_skipped_while_proxies_write(self, ledger: Any, connect: Connect) -> None:
        async def write(proxy: Any, account: str) -> None:
            for number in range(25):
                await fund(proxy, number, account)

        await ledger.subscribe(["reader"])
        writing = asyncio.gather(*[write(await connect(), account) for account in "abc"])
        entries = []
        while not writing.done():
            entries += await drain(ledger, "reader")
        await writing
        entries += await drain(ledger, "reader")
        assert len(entries) == len(set(entries)) == 75

    async def test_a_reader_that_was_left_out_keeps_its_place(self, ledger: Any) -> None:
        await ledger.subscribe(["reader"])
        await fund(ledger, 1)
        await drain(ledger, "reader")
        await ledger.subscribe([])
        await fund(ledger, 2)
        await ledger.subscribe(["reader"])
        assert [entry.amount for entry in await drain(ledger, "reader")] == [2]


class MemosContract(Fixtures):
    async def test_memos_belong_to_an_account_and_expire(self, ledger: Any) -> None:
        await ledger.remember("a", {"b:c": "é", "blank": "", "renewed": "old"}, 60)
        await ledger.remember("a", {"gone": "x", "renewed": "x"}, 0)
        await ledger.remember("a", {"renewed": "new"}, 60)
        for _ in range(2):
            assert await ledger.recall("a", ["gone", "b:c", "\0", "blank", "renewed"]) == [
                None,
                "é",
                None,
                "",
                "new",
            ]
            await ledger.maintain()
        assert await ledger.recall("a:b", ["c", "b:c"]) == [None, None]
        assert await ledger.recall("a", []) == []


class PortableContract(Fixtures):
    async def test_an_audit_is_clean_under_traffic(self, ledger: Any, connect: Connect) -> None:
        async def keep_spending(proxy: Any, account: str) -> None:
            while not stop.is_set():
                await spend(proxy, 3, account)
                await proxy.maintain()

        stop, proxy = asyncio.Event(), await connect()
        await asyncio.gather(*(fund(ledger, 10**9, account) for account in "abcd"))
        traffic = asyncio.gather(*(keep_spending(proxy, account) for account in "abcd"))
        try:
            reports = [await audit(ledger) for _ in range(5)]
        finally:
            stop.set()
            await traffic
        assert [(report.accounts, report.discrepancies) for report in reports] == [(4, [])] * 5

    async def test_what_is_restored_is_in_the_next_snapshot(self, ledger: Any) -> None:
        assert await ledger.is_empty()
        records = [
            Wallet(ACCOUNT, 70, 0, 5, 0, True),
            Entry(Entry.transfer_id(ACCOUNT, "r"), ACCOUNT, "credit", JANUARY_31, 100, "r"),
            Entry("folded", ACCOUNT, "folded", JANUARY_31 + 1, -30),
            Total("2024-01-31", ACCOUNT, "key", "nova", 1, 2, 3, 4, 5, 30, 6, 7),
        ]
        await ledger.restore(records[:2])
        await ledger.restore(records[2:])
        assert not await ledger.is_empty()
        assert [record async for page in ledger.snapshot() for record in page] == records
        assert await export_ledger(ledger, io.BytesIO()) == 4
        assert (await ledger.transfer(ACCOUNT, 100, "r", "credit")).balance == 70
