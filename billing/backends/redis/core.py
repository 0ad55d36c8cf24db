"""The Redis ledger's wallets, holds, keys and memos: all that a request waits for."""

import asyncio
import contextlib
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import to_builtins
from msgspec.structs import astuple

from billing import limits, rules
from billing.backends import totals
from billing.backends.redis import codec, scripts
from billing.backends.redis.buckets import BUCKETS, bucket_of
from billing.backends.redis.codec import pack
from billing.backends.redis.router import Router, together
from billing.backends.redis.settings import Options
from billing.errors import Suspended, Unavailable, UnknownAccount
from billing.ledger import Terms
from billing.records import Entry, Grant, Hold, Key, Settlement, TransferKind, Wallet

_UNKNOWN = "no credit has opened this account"
_CHORE_SIZE = 200  # rows a script, which then takes a few milliseconds
_CHORE_SECONDS = 1.0


class RedisCore:
    """When a script refuses, it sends what it saw, and `billing.rules` puts the refusal into words."""

    def __init__(self, router: Router, options: Options, currency: str, lease_seconds: float) -> None:
        self.currency = currency
        self.lease_seconds = lease_seconds
        self._lease_ms = round(lease_seconds * 1000)
        self._retention_ms = round(options.retention_days * limits.DAY_MS)
        self._router = router

    async def transfer(self, account: str, amount: int, reference: str, kind: TransferKind) -> Wallet:
        rules.check_transfer(account, amount, kind)
        request = pack((Entry.transfer_id(account, reference), account, kind, amount, reference))
        outcome, seen = await self._router.run(bucket_of(account), scripts.TRANSFER, request)
        if outcome == b"unknown":
            raise UnknownAccount(_UNKNOWN)
        if outcome == b"conflict":
            first = codec.read_entry(seen)
            rules.check_replay(amount, kind, first.amount, first.kind)
        wallet = codec.read_wallet(account, seen)
        return wallet if outcome == b"done" else rules.after_transfer(wallet, amount)

    async def wallet(self, account: str) -> Wallet | None:
        packed = await self._router.send(bucket_of(account), "HGET", "wallets", account)
        return codec.read_wallet(account, packed) if packed else None

    async def set_terms(self, account: str, terms: Terms) -> Wallet:
        rules.check_terms(terms)
        changes = {name: False if value is None else value for name, value in to_builtins(terms).items()}
        outcome, seen = await self._router.run(
            bucket_of(account), scripts.SET_TERMS, pack((account, changes))
        )
        if outcome == b"unknown":
            raise UnknownAccount(_UNKNOWN)
        return rules.after_terms(codec.read_wallet(account, seen), terms)

    async def reserve(self, hold: Hold) -> Grant:
        reply = await self._router.run(
            bucket_of(hold.account), scripts.RESERVE, pack(astuple(hold)), self._lease_ms
        )
        if type(reply) is int:
            return Grant(reply, hold.base + reply * hold.step)
        match reply:
            case b"taken", cap, amount:
                return Grant(cap, amount)
            case [b"unknown"]:
                raise UnknownAccount(_UNKNOWN)
            case [b"suspended"]:
                raise Suspended("this account is suspended")
        _, packed, counters, now_ms = reply
        wallet = codec.read_wallet(hold.account, packed)
        budgets = [rules.Budget("wallet", wallet.funds, wallet.held)]
        if counters:
            budgets += limits.budgets(codec.read_counters(hold.key_id, counters), hold, now_ms)
        rules.size(hold, budgets)
        raise Unavailable("the ledger refused a hold that fits")

    async def settle(self, settlement: Settlement) -> Wallet:
        account, charge = settlement.account, settlement.charge
        request: tuple[object, ...] = (settlement.id, account)
        if charge:
            text, day = codec.charge_text(charge), totals.day_of(charge.at_ms)
            request += (text, charge.key_id, charge.model, charge.at_ms, day, totals.figures(charge))
        packed = await self._router.run(bucket_of(account), scripts.SETTLE, pack(request))
        if not packed:
            raise UnknownAccount(_UNKNOWN)
        return codec.read_wallet(account, packed)

    async def renew(self, holds: Sequence[Hold]) -> None:
        ids = defaultdict(list)
        for hold in holds:
            ids[bucket_of(hold.account)].append(hold.id)
        await together(
            self._router.run(bucket, scripts.RENEW, pack((self._lease_ms, ids[bucket]))) for bucket in ids
        )

    async def maintain(self) -> None:
        deadline = asyncio.get_running_loop().time() + _CHORE_SECONDS
        self._router.search()  # a planned failover breaks no connection
        glance = pack((self._retention_ms, _CHORE_SIZE, 0))
        is_due = await together(self._router.run(bucket, scripts.MAINTAIN, glance) for bucket in BUCKETS)
        # The rest goes one script at a time, so that requests get in between.
        due = [bucket for bucket in BUCKETS if is_due[bucket]]
        random.shuffle(due)
        work = pack((self._retention_ms, _CHORE_SIZE, _CHORE_SIZE))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                for bucket in due:
                    while await self._router.run(bucket, scripts.MAINTAIN, work):
                        pass

    async def put_key(self, key: Key) -> None:
        await self._router.run(
            bucket_of(key.id), scripts.PUT_KEY, pack((key.id, key.account, codec.to_json(key)))
        )

    async def get_key(self, key_id: str) -> Key | None:
        stored = await self._router.send(bucket_of(key_id), "HGET", "keys", key_id)
        return codec.read_key(stored) if stored else None

    async def remember(self, account: str, memos: Mapping[str, str], seconds: int) -> None:
        named = {codec.memo_name(account, name): value for name, value in memos.items()}
        await self._router.run(bucket_of(account), scripts.REMEMBER, pack((named, seconds * 1000)))

    async def recall(self, account: str, names: Sequence[str]) -> list[str | None]:
        request = pack([codec.memo_name(account, name) for name in names])
        values = await self._router.run(bucket_of(account), scripts.RECALL, request)
        return [None if value is None else value.decode() for value in values]

    async def close(self) -> None:
        await self._router.close()
