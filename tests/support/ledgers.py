"""Fixtures for ledgers of every kind. Their servers are shared: a test that breaks one starts its own."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.support import servers

KINDS = ["sqlite", "redis", "cluster", "postgres"]


@pytest.fixture(scope="session")
def redis_server() -> Iterator[servers.Redis]:
    with servers.redis_server("appendfsync no") as server:
        yield server


@pytest.fixture(scope="session")
def cluster_server() -> Iterator[servers.Cluster]:
    with servers.redis_cluster("appendfsync no") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[servers.Postgres]:
    with servers.postgres_server("fsync=off") as server:
        yield server


@pytest.fixture
def empty_ledger(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[[str], str]:
    """Gives the URL of an empty ledger of one of the `KINDS`. A test has one of each."""

    def url_of(kind: str) -> str:
        if kind == "sqlite":
            return f"sqlite:///{tmp_path}/ledger.db"
        server = request.getfixturevalue(f"{kind}_server")
        server.empty()
        return str(server.url)

    return url_of


@pytest.fixture(params=KINDS)
def ledger_url(request: pytest.FixtureRequest, empty_ledger: Callable[[str], str]) -> str:
    """An empty ledger of each kind. Narrow it with `parametrize("ledger_url", [...], indirect=True)`."""
    return empty_ledger(request.param)
