"""Refuses a server that would lose money by its own settings."""

import logging

from billing.backends.redis.node import Denied, Disconnected, Node
from billing.backends.redis.settings import Settings
from billing.errors import Unavailable, Unusable

log = logging.getLogger("tokentill.ledger")


async def check_fitness(node: Node, settings: Settings) -> None:
    try:
        report = (await node.ask("INFO")).decode(errors="replace")
    except Denied as error:
        raise Unusable(str(error)) from None
    info = dict(line.partition(":")[::2] for line in report.splitlines())
    options = settings.options

    if int(info.get("redis_version", "7").partition(".")[0]) < 7:
        raise Unusable(f"{node.name} is version {info['redis_version']}: a ledger needs Redis 7, or Valkey")
    mode = info.get("redis_mode") or info.get("server_mode")
    if mode in ("cluster", "sentinel") and settings.layout == "single":
        raise Unusable(f"{node.name} is in {mode} mode: start the URL with redis+{mode}://")
    if info.get("role") == "slave" and settings.layout == "single":
        raise Unusable(f"{node.name} is a replica: name its primary")

    # Our keys have no expiry, so the volatile policies leave them alone.
    policy = info.get("maxmemory_policy", "")
    if policy.startswith("allkeys") and info.get("maxmemory") != "0" and not options.allow_eviction:
        raise Unusable(
            f"{node.name} would evict wallets ({policy}): set `maxmemory-policy noeviction`, "
            "or add allow_eviction=true to the URL if that is intended"
        )
    if info.get("aof_enabled") != "1" and not options.allow_no_persistence:
        if not await _takes_snapshots(node):
            raise Unusable(
                f"{node.name} shows no persistence, so a restart would lose every wallet: "
                "set `appendonly yes`, or add allow_no_persistence=true to the URL if that is intended"
            )
        log.warning(
            "%s only takes snapshots, so a crash loses minutes of charges: set `appendonly yes`", node.name
        )


async def _takes_snapshots(node: Node) -> bool:
    """INFO does not say, and managed services may disable CONFIG."""
    try:
        return any((await node.ask("CONFIG", "GET", "save"))[1:])
    except Disconnected:
        raise
    except Unavailable:
        return False
