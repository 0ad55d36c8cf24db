"""Finding the server that has each bucket."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from billing.backends.redis.buckets import COUNT, SLOTS
from billing.backends.redis.node import Node
from billing.backends.redis.settings import Address
from billing.errors import Unavailable, Unusable

T = TypeVar("T")
_STRAGGLER_SECONDS = 0.1


async def ask_sentinels(sentinels: Iterable[Node], name: str) -> list[Address]:
    async def ask(sentinel: Node) -> tuple[int, Address]:
        if not await sentinel.ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name):
            raise Unusable(f"the Sentinels watch no primary named {name!r}")
        # The epoch first: the address that follows it is at least as new.
        state = await sentinel.ask("SENTINEL", "MASTER", name)
        host, port = await sentinel.ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)
        return int(state[state.index(b"config-epoch") + 1]), (host.decode(), int(port))

    # A Sentinel that missed a failover still names the old primary, but with an older epoch.
    _, address = max(await _answers(map(ask, sentinels)))
    return [address] * COUNT


async def ask_cluster(members: Iterable[Node]) -> list[Address]:
    async def ask(member: Node) -> list[Address]:
        if b"cluster_enabled:1" not in await member.ask("INFO", "cluster"):
            raise Unusable(f"{member.name} is not in a Cluster: take +cluster out of the URL")
        homes = {
            slot: (host.decode() if host else member.address[0], port)
            for first, last, (host, port, *_), *_ in await member.ask("CLUSTER", "SLOTS")
            for slot in SLOTS
            if first <= slot <= last
        }
        if len(homes) < COUNT:
            raise Unavailable("some slots of the Redis Cluster have no node")
        return [homes[slot] for slot in SLOTS]

    answers = await _answers(map(ask, members))
    return max(answers, key=answers.count)


async def _answers(questions: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The first answer, and those close behind it: a frozen server must not hold up the search."""
    tasks = [asyncio.create_task(question) for question in questions]
    try:
        for finished in asyncio.as_completed(tasks):
            try:
                await finished
            except (Unavailable, Unusable):
                continue
            await asyncio.wait(tasks, timeout=_STRAGGLER_SECONDS)
            return [task.result() for task in tasks if task.done() and not task.exception()]
        return [await tasks[0]]  # they all failed, so this raises
    finally:
        for task in tasks:
            task.cancel()
