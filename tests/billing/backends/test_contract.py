import secrets
from pathlib import Path

import pytest

from billing import contract
from billing.contract.model import ModelContract

EXAMPLES = Path(__file__).parents[3] / "docs/examples"


class TestBuiltIn(contract.FullContract):
    pass


class TestRedisThatFoldsAtOnce(ModelContract, contract.PortableContract):
    @pytest.fixture
    def ledger_url(self, empty_ledger):
        return empty_ledger("redis") + "?retention_days=0"


class TestTheExampleByItsEntryPoint(contract.BackendContract):
    @pytest.fixture
    def ledger_url(self, tmp_path, monkeypatch):
        installed = tmp_path / "memory_ledger-1.0.dist-info"
        installed.mkdir()
        (installed / "METADATA").write_text("Name: memory-ledger\nVersion: 1.0\n")
        (installed / "entry_points.txt").write_text("[tokentill.ledgers]\nmemory = memory_ledger:connect\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.syspath_prepend(EXAMPLES)
        return f"memory://{secrets.token_hex(8)}"
