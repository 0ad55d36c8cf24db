"""Bedrock's reply."""

import orjson

from billing.usage import Usage
from proxy.conversation import Request
from proxy.dialects import claude
from proxy.dialects.base import Decoder, count, text, unfinished
from proxy.dialects.calls import BlockCalls
from proxy.events import Choice, Event, Finish, Reason, Signature, TextDelta, ThoughtDelta
from proxy.framing import eventstream
from proxy.jsonio import Json, loads

_REASONS: dict[str, Reason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
}
_ERROR_STATUSES = {b"validationexception": 400, b"throttlingexception": 429, b"modeltimeoutexception": 408}


class ConverseDecoder(Decoder):
    framer = eventstream.EventStreamFramer

    def __init__(self, request: Request, same_dialect: bool) -> None:
        super().__init__(request, same_dialect)
        self._calls = BlockCalls()
        self._signature = Signature("")

    def frame(self, name: bytes, data: bytes) -> list[Event]:
        if name.startswith(eventstream.FAILURE):
            status = _ERROR_STATUSES.get(name[1:].lower(), 500)
            return self.fail(status, orjson.loads(data).get("message") if status == 400 else "")
        event = orjson.loads(data)
        block = event.get("contentBlockIndex")
        if name == b"contentBlockDelta":
            return self._delta(block, event["delta"])
        if name == b"contentBlockStart" and _is_callers(use := event["start"].get("toolUse")):
            return self._calls.start(block, use.get("toolUseId"), use["name"])
        if name == b"contentBlockStop":
            signature, self._signature = self._signature, Signature("")
            return [signature] if signature.value else self._calls.end(block)
        if name == b"messageStop":
            return self._finish(event["stopReason"])
        if name == b"metadata":
            self._count(event)
            self.done = True
        return [Choice(0)] if name == b"messageStart" else []

    def whole(self, body: bytes) -> list[Event]:
        reply = loads(body)
        self._count(reply)
        events: list[Event] = []
        for block in reply["output"]["message"]["content"]:
            if _is_callers(use := block.get("toolUse")):
                events += self._calls.whole(use.get("toolUseId"), use["name"], use.get("input"))
            elif reasoning := block.get("reasoningContent"):
                events += self._reasoning(reasoning.get("reasoningText") or reasoning)
                signature, self._signature = self._signature, Signature("")
                events += [signature] if signature.value else []
            else:
                pieces = (block.get("citationsContent") or {}).get("content") or [block]
                events += [TextDelta(text(piece.get("text"))) for piece in pieces]
        return events + self._finish(reply["stopReason"])

    def _delta(self, block: object, delta: Json) -> list[Event]:
        if "text" in delta:
            return [TextDelta(text(delta["text"]))]
        if "toolUse" in delta:
            return self._calls.piece(block, delta["toolUse"].get("input"))
        return self._reasoning(delta.get("reasoningContent") or {})

    def _reasoning(self, reasoning: Json) -> list[Event]:
        if redacted := reasoning.get("redactedContent"):
            self._signature.label = claude.REDACTED
        self._signature.value += text(redacted or reasoning.get("signature"))
        return [ThoughtDelta(text(reasoning.get("text")))]

    def _finish(self, reason: str) -> list[Event]:
        if reason in _REASONS:
            return [Finish(_REASONS[reason])]
        self.failure = unfinished(reason)
        return []

    def _count(self, holder: Json) -> None:
        usage = holder.get("usage") or {}
        written = count(usage.get("cacheWriteInputTokens"))
        details = usage.get("cacheDetails") or ()
        long = min(
            written, sum(count(each.get("inputTokens")) for each in details if each.get("ttl") == "1h")
        )
        plain, read = count(usage.get("inputTokens")), count(usage.get("cacheReadInputTokens"))
        self.report(Usage(plain, read, written - long, long, count(usage.get("outputTokens"))))
        self.usage_is_final, self.splits_writes = True, bool(details)
        self.tier = text((holder.get("serviceTier") or {}).get("type")) or self.tier


def _is_callers(use: Json | None) -> bool:
    return use is not None and use.get("type") != "server_tool_use"
