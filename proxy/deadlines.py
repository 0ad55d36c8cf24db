"""Timeouts that share one coarse timer. `asyncio.timeout` costs a request more than parsing its body."""

import asyncio
from time import monotonic
from types import TracebackType

TICK_SECONDS = 0.1  # how late a deadline can be


class Deadlines:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.pending: set[Deadline] = set()
        self._timer = self.loop.call_later(TICK_SECONDS, self._tick)

    def close(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        self._timer, now = self.loop.call_later(TICK_SECONDS, self._tick), monotonic()
        for deadline in [each for each in self.pending if each.at <= now]:
            self.pending.remove(deadline)
            deadline.task.cancel()


class Deadline:
    """Raises TimeoutError in its `with` block once `at` has passed. The block may move `at`."""

    __slots__ = ("_pending", "at", "task")

    def __init__(self, deadlines: Deadlines, seconds: float) -> None:
        task = asyncio.current_task(deadlines.loop)
        assert task
        self.task, self.at, self._pending = task, monotonic() + seconds, deadlines.pending

    def __enter__(self) -> "Deadline":
        self._pending.add(self)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self in self._pending:
            self._pending.remove(self)
        elif self.task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError
