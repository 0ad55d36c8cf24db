"""Bound the input, and find the most output that each deployment could give."""

import asyncio

from starlette.types import Receive, Scope, Send

from proxy.call import Call
from proxy.estimate import Estimate
from proxy.models import Target
from proxy.stages import Stage

USUAL_CAP = 4096  # what a caller that names no cap can count on, funds permitting
LEAST_CAP = 256  # a smaller answer is of no use


class Estimator(Stage):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call = scope["tokentill"]
        call.estimate = await call.work(Estimate, call.request, len(call.body or b""), call.targets)
        call.caps, must_count = {}, call.action != "call"
        for target in call.targets:
            cap = call.caps[target] = _model_cap(call, target)
            must_count = must_count or _room(call, target) < cap
        if must_count:
            await tighten(call)
        if call.action == "count":
            await call.respond(send, 200, {"input_tokens": call.estimate.input_tokens(call.route.target)})
        else:
            await self.app(scope, receive, send)


async def tighten(call: Call) -> None:
    """Replace the rough estimate, and fit the caps to what the prompt leaves of each window."""
    estimate = call.estimate
    await asyncio.to_thread(
        estimate.tighten, call.gateway.vocabulary, max(map(estimate.window, call.targets))
    )
    for target, cap in call.caps.items():
        room = _room(call, target)
        if room < min(cap, USUAL_CAP):  # the bound errs high, so a prompt that nears the window may still fit
            room = max(room, min(USUAL_CAP, (estimate.window(target) - estimate.typical_input(target)) // 2))
        call.caps[target] = min(cap, max(room, LEAST_CAP))


def _model_cap(call: Call, target: Target) -> int:
    named, most = call.request.cap, target.profile.max_output_tokens
    return (most or USUAL_CAP) if named is None else min(named, most or named)


def _room(call: Call, target: Target) -> int:
    """A cap that the caller names is never lowered to fit."""
    if call.request.cap is not None or target.profile.context_window is None:
        return call.caps[target]
    return target.profile.context_window - call.estimate.shown_tokens(target)
