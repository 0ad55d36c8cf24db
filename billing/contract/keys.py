"""Keys, and their limits."""

import calendar
import time

import pytest
from msgspec.structs import replace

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
    stay_within_the_day,
)
from billing.errors import Refused
from billing.ledger import Backend
from billing.records import Hold, Key, LimitName
from billing.usage import Usage


async def refusal_of(ledger: Backend, hold: Hold) -> Refused:
    with pytest.raises(Refused) as raised:
        await ledger.reserve(hold)
    return raised.value


class KeysContract(Fixtures):
    async def test_keys_are_stored_replaced_and_listed_oldest_first(self, ledger: Backend) -> None:
        keys = [
            Key(f"key_{99 - age}", "hash", name, age) for age, name in enumerate([*AWKWARD_NAMES, "a", "a"])
        ]
        for key in reversed(keys):
            await ledger.put_key(key)
        keys[-1] = replace(
            keys[-1], name="é", expires_ms=5, models=(), limits={"daily_spend": 1}, revoked=True
        )
        await ledger.put_key(keys[-1])
        assert await ledger.get_key(keys[-1].id) == keys[-1]
        assert await ledger.get_key("key_0") is None
        assert await ledger.list_keys() == keys
        assert await ledger.list_keys("a") == keys[-2:]

    async def test_every_granted_request_counts_once(self, ledger: Backend, connect: Connect) -> None:
        await fund(ledger, 100)
        limits = {"requests_per_minute": 3}
        assert (await refusal_of(ledger, hold_of(101, limits=limits))).budget == "wallet"
        await ledger.reserve(released := hold_of(1, limits=limits))
        await ledger.reserve(released)
        await ledger.settle(releasing(released))
        await abandon(await connect(lease_seconds=SHORT_LEASE), hold_of(1, limits=limits))
        await ledger.reserve(hold_of(1, limits=limits))
        refusal = await refusal_of(ledger, hold_of(1, limits=limits))
        assert (refusal.budget, refusal.busy) == ("requests_per_minute", False)
        assert 30_000 < refusal.lifts_in_ms <= 60_000
        await ledger.reserve(hold_of(1, limits=limits, key_id="another"))
        assert await money(ledger) == (100, 2)

    async def test_tokens_are_held_and_then_corrected(self, ledger: Backend) -> None:
        await fund(ledger, 100)
        shape = {"limits": {"tokens_per_minute": 100}, "input_tokens": 50, "choices": 2}
        await ledger.reserve(first := hold_of(1, ACCOUNT, **shape))
        refusal = await refusal_of(ledger, hold_of(1, ACCOUNT, **shape))
        assert (refusal.budget, refusal.needed, refusal.available, refusal.busy) == (
            "tokens_per_minute",
            70,
            30,
            True,
        )
        for _ in range(2):
            await ledger.settle(charging(first, 1, usage=Usage(1, 2, 4, 8, 16, reasoning=9)))
        assert (await refusal_of(ledger, hold_of(1, ACCOUNT, **shape))).available == 69

    @pytest.mark.parametrize("limit", ["daily_spend", "monthly_spend"])
    async def test_spend_is_capped_by_the_calendar(
        self, ledger: Backend, connect: Connect, limit: LimitName
    ) -> None:
        await stay_within_the_day()
        await fund(ledger, 1000)
        limits = {limit: 100}
        await ledger.reserve(released := hold_of(100, limits=limits))
        await ledger.settle(releasing(released))
        await abandon(await connect(lease_seconds=SHORT_LEASE), lapsed := hold_of(100, limits=limits))
        await ledger.reserve(charged := hold_of(100, limits=limits))
        await ledger.settle(charging(charged, 30))
        await ledger.settle(charging(lapsed, 5))

        refusal = await refusal_of(ledger, hold_of(66, limits=limits))
        assert (refusal.budget, refusal.available, refusal.busy) == (limit, 65, False)
        year, month, day = time.gmtime()[:3]
        last_day = day if limit == "daily_spend" else calendar.monthrange(year, month)[1]
        lifts_ms = calendar.timegm((year, month, last_day, 24, 0, 0)) * 1000
        assert abs(now_ms() + refusal.lifts_in_ms - lifts_ms) < 5000

        open_ended = hold_of(5, step=2, least_cap=1, usual_cap=400, most_cap=5000, limits=limits)
        assert (await ledger.reserve(open_ended)).cap == 30
