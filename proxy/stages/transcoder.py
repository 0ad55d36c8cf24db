"""Speak to a provider, moving on to the next for as long as the caller has seen nothing."""

import asyncio
import time

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from proxy.call import Call
from proxy.errors import Invalid, ProviderError
from proxy.models import Target
from proxy.relay import Relay
from proxy.routing import prepare
from proxy.stages import Stage

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10.0  # a provider that asks for more is not retried


class Transcoder(Stage):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call = scope["tokentill"]
        now = time.monotonic()
        rested_first = sorted(call.targets, key=lambda target: target.resting_until > now)
        # Each deployment, the earliest time to try it, and how often it has failed this call.
        queue = [(target, now, 0) for target in rested_first]
        failure = None
        while queue:
            target, due, failures = queue.pop(0)
            if failure:
                await asyncio.sleep(due - time.monotonic())
                if await Request(scope, receive).is_disconnected():
                    break
            try:
                return await _attempt(
                    call, target, receive, send, not queue and failures >= target.config.retries
                )
            except Invalid:  # a fallback that cannot honour this request
                continue
            except ProviderError as error:
                failure = error
                if error.status == 400 or call.gone or (call.reply and call.reply.billable):
                    break
                target.rest(error.retry_after)
                pause = FIRST_PAUSE_SECONDS * 2**failures if error.retry_after is None else error.retry_after
                if failures < target.config.retries and pause <= LONGEST_PAUSE_SECONDS:
                    queue.append((target, time.monotonic() + pause, failures + 1))
        assert failure, "the validator found a route"
        raise failure


async def _attempt(call: Call, target: Target, receive: Receive, send: Send, last_resort: bool) -> None:
    route = (
        call.route if target is call.route.target else await call.work(lambda: prepare(call.request, target))
    )
    call.reply, call.attempts = None, call.attempts + 1
    await Relay(call, route, send, last_resort).run(receive)
    if call.error and call.error.startswith("provider_") and call.error != "provider_bad_output":
        target.rest(None)
    else:
        target.failures, target.resting_until = 0, 0
