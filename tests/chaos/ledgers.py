"""Each kind of ledger on real servers, with the faults that apply to it."""

import asyncio
import sqlite3
import time
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from tests.chaos.orders import POOR, RICH
from tests.chaos.relay import Relay
from tests.support import servers

FREEZE_SECONDS = 2  # longer than the proxies wait


@dataclass
class Rig:
    url: str
    url_for_proxies: str
    faults: dict  # by name, an async function that does the harm and then mends it


@contextmanager
def frozen(server):
    server.freeze()
    try:
        yield
    finally:
        server.thaw()


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


def _in_thread(function, *arguments):
    return partial(asyncio.to_thread, function, *arguments)


def _hold(outage, *arguments):
    with outage(*arguments):
        time.sleep(FREEZE_SECONDS)


@asynccontextmanager
async def _single(start, folder, dice):
    with start() as server:
        async with Relay(server).listening() as relay:
            faults = {
                "ledger restarted": _in_thread(server.restart),
                "ledger frozen": _in_thread(_hold, frozen, server),
                "6 replies cut": partial(relay.lose_replies, 6, silently=False),
                "3 replies swallowed": partial(relay.lose_replies, 3, silently=True),
            }
            yield Rig(server.url, relay.url, faults)


@asynccontextmanager
async def _sentinel(folder, dice):
    def freeze_primary():
        """It wakes after the failover, still believing that it is the primary."""
        group.wait_for_replica()
        old = group.primary
        with frozen(old):
            servers.wait_until(lambda: group.primary is not old, "a failover")
        time.sleep(1)
        old.client.replicaof(servers.HOST, group.primary.port)  # the Sentinels would, after 8 s

    def mended(fault):
        fault()
        servers.wait_until(lambda: group.primary.client.info()["connected_slaves"], "a replica")

    with servers.redis_sentinels() as group:
        url = group.url + "?replicas=1"  # without it, a failover may lose writes
        faults = {
            "primary killed, failover": _in_thread(mended, group.failover),
            "primary frozen, failover": _in_thread(mended, freeze_primary),
        }
        await asyncio.to_thread(group.wait_for_replica)
        yield Rig(url, url, faults)


@asynccontextmanager
async def _cluster(folder, dice):
    def busy_slot():
        return cluster.slot_of(dice.choice(RICH + POOR))

    def restart_node():
        node = cluster.owner(busy_slot())
        node.restart()
        servers.wait_until(
            lambda: "cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"), "the node to rejoin"
        )

    with servers.redis_cluster() as cluster:
        faults = {
            "node restarted": _in_thread(restart_node),
            "node frozen": _in_thread(lambda: _hold(frozen, cluster.owner(busy_slot()))),
            "slot moved": _in_thread(lambda: cluster.move_slot(busy_slot(), dice.choice([0.01, 0.15]))),
        }
        yield Rig(cluster.url, cluster.url, faults)


@asynccontextmanager
async def _sqlite(folder, dice):
    path = folder / "ledger.db"
    yield Rig(f"sqlite:///{path}", f"sqlite:///{path}", {"file locked": _in_thread(_hold, locked, path)})


RIGS = {
    "redis": partial(_single, servers.redis_server),
    "sentinel": _sentinel,
    "cluster": _cluster,
    "postgres": partial(_single, servers.postgres_server),
    "sqlite": _sqlite,
}
