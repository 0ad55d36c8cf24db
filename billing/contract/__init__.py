"""The tests that every ledger must pass. They need pytest and pytest-asyncio.

    class TestMyLedger(contract.BackendContract):
        @pytest.fixture
        def ledger_url(self):
            return "my://an-empty-ledger"

Add a base class for each optional protocol that the ledger implements, or use `FullContract`.
"""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{name}" for name in ("wallets", "holds", "keys", "model", "extras"))
)

from billing.contract.extras import (  # noqa: E402
    AccountsContract,
    FeedContract,
    HistoryContract,
    MemosContract,
    PortableContract,
)
from billing.contract.holds import HoldsContract  # noqa: E402
from billing.contract.keys import KeysContract  # noqa: E402
from billing.contract.model import ModelContract  # noqa: E402
from billing.contract.wallets import WalletsContract  # noqa: E402

__all__ = [
    "AccountsContract",
    "BackendContract",
    "FeedContract",
    "FullContract",
    "HistoryContract",
    "MemosContract",
    "PortableContract",
]


class BackendContract(WalletsContract, HoldsContract, KeysContract, ModelContract):
    """For `billing.ledger.Backend`."""


class FullContract(
    BackendContract, AccountsContract, HistoryContract, FeedContract, MemosContract, PortableContract
):
    """For a ledger with every protocol."""
