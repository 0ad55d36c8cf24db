"""The clocks of a call in flight. One timer looks at them now and then, so no event resets a timeout."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Literal

from starlette.types import Receive

READ_ON_SECONDS = 300.0  # for the usage, after the caller has hung up
SLOW_READER_SECONDS = 60.0  # a caller that takes nothing for this long has hung up

Alarm = Literal[
    "idle",  # the provider has gone silent
    "quiet",  # the caller is due a keep-alive
    "stalled",  # the caller has stopped reading
    "left",  # the caller hung up, and there is no reason or no time left to read on
]


class Watchdog:
    """Raises TimeoutError in a `guard` block, with the reason in `alarm`."""

    alarm: Alarm | None = None
    streaming = False
    writing = False
    left_at: float | None = None
    _guard: asyncio.Timeout
    _listener: asyncio.Task[None] | None = None

    def __init__(self, idle: float, keep_alive: float, worth_reading_on: Callable[[], bool]) -> None:
        self.heard_at = self.spoke_at = perf_counter()
        self._idle = idle
        self._keep_alive = keep_alive
        self._worth_reading_on: Callable[[], bool] | None = worth_reading_on
        self._wind()

    def guard(self) -> asyncio.Timeout:
        self._guard = asyncio.Timeout(None)
        return self._guard

    def listen(self, receive: Receive) -> None:
        """Notice at once if the caller hangs up."""
        self._listener = asyncio.create_task(self._listen(receive))

    def stop(self) -> None:
        self._timer.cancel()
        self._worth_reading_on = None  # it refers to our owner, and a cycle would wait for the collector
        if self._listener:
            self._listener.cancel()

    async def _listen(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.left_at = self.left_at or perf_counter()
        self._look()

    def _wind(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(min(self._idle, self._keep_alive) / 4, self._tick)

    def _tick(self) -> None:
        self._wind()
        self._look()

    def _look(self) -> None:
        if not self._guard.expired() and (alarm := self._due(perf_counter())):
            self.alarm = alarm
            self._guard.reschedule(0)

    def _due(self, now: float) -> Alarm | None:
        if self.left_at is not None:
            patient = now < min(self.left_at + READ_ON_SECONDS, self.heard_at + self._idle)
            return None if patient and self._worth_reading_on and self._worth_reading_on() else "left"
        if self.writing:
            if now < self.spoke_at + SLOW_READER_SECONDS:
                return None
            self.left_at = self.heard_at = now
            return "stalled"
        if now >= self.heard_at + self._idle:
            return "idle"
        return "quiet" if self.streaming and now >= self.spoke_at + self._keep_alive else None
