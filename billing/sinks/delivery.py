"""Send entries to a sink, and remember how far that got."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence

from billing.records import Entry
from billing.sinks.base import Rejection, Sink
from billing.sinks.rejects import Reject

LANES = 16  # accounts at a time
ROUND_SECONDS = 15.0  # with one send's timeout, still within the lease on the entries


class Delivery:
    """Run it again with the same entries, and it sends only those that have no outcome yet."""

    def __init__(self, sink: Sink, count: Callable[[str, int], None]) -> None:
        self._sink, self._count = sink, count
        self._outcomes: dict[str, Reject | None] = {}

    async def run(self, entries: Sequence[Entry]) -> list[Reject] | None:
        """Those that were rejected; or None if time ran out first. Raises what the sink raises."""
        self._outcomes = {
            entry.id: self._outcomes[entry.id] for entry in entries if entry.id in self._outcomes
        }
        lanes: dict[str, list[Entry]] = {}
        for entry in entries:
            if entry.id not in self._outcomes:
                lanes.setdefault(entry.account if self._sink.by_account else "", []).append(entry)
        waiting, faults = deque(lanes.values()), list[Exception]()
        deadline = time.monotonic() + ROUND_SECONDS

        async def work() -> None:
            while waiting and not faults:
                parcels = deque(_split(waiting.popleft(), self._sink.batch))
                while parcels and not faults and time.monotonic() < deadline:
                    try:
                        parcels.extendleft(reversed(await self._send(parcels.popleft())))
                    except Exception as error:  # the other lanes finish the sends that they began
                        faults.append(error)

        await asyncio.gather(*(work() for _ in range(min(LANES, len(waiting)))))
        if faults:
            raise faults[0]
        if any(entry.id not in self._outcomes for entry in entries):
            return None
        return [reject for reject in self._outcomes.values() if reject]

    async def _send(self, parcel: Sequence[Entry]) -> list[Sequence[Entry]]:
        """Returns the parcels to send in its place, so as to find which entry was rejected."""
        try:
            await self._sink.send(parcel)
        except Rejection as rejection:
            if len(parcel) > 1:
                return _split(parcel, -(-len(parcel) // 10))
            self._outcomes[parcel[0].id] = Reject(str(rejection), parcel[0])
            self._count("rejected", 1)
        else:
            self._outcomes |= dict.fromkeys(entry.id for entry in parcel)
            self._count("delivered", len(parcel))
        return []


def _split(entries: Sequence[Entry], size: int) -> list[Sequence[Entry]]:
    return [entries[start : start + size] for start in range(0, len(entries), size)]
