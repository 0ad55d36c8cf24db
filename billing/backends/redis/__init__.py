"""The ledger in Redis or Valkey: alone, behind Sentinel, or as a Cluster."""

from billing.backends.identity import check_identity, identity
from billing.backends.redis.feed import RedisFeed
from billing.backends.redis.fitness import check_fitness
from billing.backends.redis.router import Router
from billing.backends.redis.settings import parse_url
from billing.backends.redis.snapshot import RedisSnapshots


class RedisLedger(RedisSnapshots, RedisFeed):
    """Every protocol in `billing.ledger`."""


async def connect(url: str, *, currency: str, lease_seconds: float) -> RedisLedger:
    settings = parse_url(url)
    router = Router(settings)
    try:
        for node in await router.primaries():
            await check_fitness(node, settings)
        stored = await router.send(0, "SET", "identity", identity(currency), "NX", "GET")
        check_identity(stored.decode() if stored else identity(currency), currency)
    except BaseException:
        await router.close()
        raise
    return RedisLedger(router, settings.options, currency, lease_seconds)
