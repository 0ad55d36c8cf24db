"""Timeouts that share one coarse timer. `asyncio.timeout` costs a request more than parsing its body."""

import asyncio
from time import monotonic
from types import TracebackType

TICK_SECONDS = 0.1  # how late a deadline can be


class Deadlines:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.pending: set[Deadline] = set()
        self.is_ticking = False

    def wind(self) -> None:
        self.is_ticking = True
        self.loop.call_later(TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        now, self.is_ticking = monotonic(), False
        for deadline in [each for each in self.pending if each.at <= now]:
            self.pending.remove(deadline)
            deadline.task.cancel()
        if self.pending:
            self.wind()


class Deadline:
    """Raises TimeoutError in its `with` block once `at` has passed. The block may move `at`."""

    __slots__ = ("_deadlines", "at", "task")

    def __init__(self, deadlines: Deadlines, seconds: float) -> None:
        task = asyncio.current_task(deadlines.loop)
        assert task
        self.task, self.at, self._deadlines = task, monotonic() + seconds, deadlines

    def __enter__(self) -> "Deadline":
        self._deadlines.pending.add(self)
        if not self._deadlines.is_ticking:
            self._deadlines.wind()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self in (pending := self._deadlines.pending):
            pending.remove(self)
        elif self.task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError
