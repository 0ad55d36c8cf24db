"""What a proxy that dies in the middle of a write leaves in the spool."""

import os

import pytest

from billing.records import Settlement
from billing.spool import Spool

SETTLEMENT = Settlement("req_1", "account")


@pytest.fixture
def draft(tmp_path):
    Spool(tmp_path).put(SETTLEMENT)
    return (tmp_path / "req_1.json").rename(tmp_path / "req_1.draft")


def test_a_whole_draft_that_was_abandoned_is_applied(draft):
    os.utime(draft, (0, 0))
    spool = Spool(draft.parent)
    assert [spool.get(name) for name in spool.names()] == [SETTLEMENT]


def test_a_torn_draft_that_was_abandoned_is_removed(draft):
    draft.write_bytes(draft.read_bytes()[:-3])
    os.utime(draft, (0, 0))
    assert Spool(draft.parent).names() == []
    assert not draft.exists()


def test_a_draft_that_is_being_written_is_left_alone(draft):
    draft.write_bytes(b"")
    assert Spool(draft.parent).names() == []
    assert draft.exists()
