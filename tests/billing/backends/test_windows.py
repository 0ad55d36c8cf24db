"""The windows of a key's limits, as time passes."""

import calendar

import pytest

from billing import limits
from billing.backends.redis import scripts
from billing.contract.kit import ACCOUNT, Fixtures, charging, fund, hold_of, now_ms
from billing.errors import Refused
from billing.records import Counters, OpenHold, Wallet, Window


class TestWindows(Fixtures):
    async def test_a_call_counts_in_the_window_in_which_it_started(self, ledger):
        ended = now_ms() - 1000
        hold = hold_of(5, input_tokens=20, limits={"requests_per_minute": 1, "tokens_per_minute": 100})
        full = {"requests_per_minute": Window(0, ended, 1), "tokens_per_minute": Window(0, ended, 70, 30)}
        await ledger.restore(
            [
                Wallet(ACCOUNT, 100, 5),
                OpenHold(hold.id, ACCOUNT, hold.key_id, 10, 5, 2**50, {"tokens_per_minute": (ended, 30)}),
                Counters(hold.key_id, ACCOUNT, full),
            ]
        )
        await ledger.reserve(hold_of(5, input_tokens=20, limits=hold.limits))
        await ledger.settle(charging(hold, 9))
        with pytest.raises(Refused) as raised:
            await ledger.reserve(hold_of(5, input_tokens=61, limits={"tokens_per_minute": 100}))
        assert raised.value.available == 70

    @pytest.mark.parametrize("ledger_url", ["redis"], indirect=True)
    async def test_lua_and_python_agree_with_the_calendar(self, ledger, monkeypatch):
        # The script reads the time from its lease, which every ledger object sets for itself.
        script = scripts.Script("reserve")
        script.source, script.sha = script.source.replace(b"now = clock()", b"now = 0 + ARGV[2]"), b"0" * 40
        monkeypatch.setattr(scripts, "RESERVE", script)
        await fund(ledger, 1)
        expected = {}
        for year in 2027, 2028, 2100, 2400:
            for month in range(1, 13):
                starts = calendar.timegm((year, month, 1, 0, 0, 0)) * 1000
                ends = calendar.timegm((year + month // 12, month % 12 + 1, 1, 0, 0, 0)) * 1000
                for now in starts, ends - 1:
                    assert limits.new_window("monthly_spend", now) == Window(starts, ends)
                    expected[str(now)] = {"monthly_spend": Window(starts, ends)}
                    ledger._lease_ms = now
                    await ledger.reserve(hold_of(0, key_id=str(now), limits={"monthly_spend": 1}))
        records = [record async for page in ledger.snapshot() for record in page]
        assert {each.key_id: each.windows for each in records if isinstance(each, Counters)} == expected
