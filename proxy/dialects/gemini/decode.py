"""Gemini's reply. A stream is a series of replies, each with the next parts and the usage so far."""

from collections import defaultdict

from proxy.conversation import Request
from proxy.dialects.base import Decoder, cached_inside, count, text, unfinished
from proxy.dialects.calls import BlockCalls
from proxy.events import Choice, Event, Finish, Reason, Signature, TextDelta, ThoughtDelta
from proxy.jsonio import Json, loads

_FILTERED = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR ESCALATION IMAGE_SAFETY "
    "IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
)
_REASONS: dict[object, Reason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    **dict.fromkeys(_FILTERED.split(), "content_filter"),
    1: "stop",  # protobuf's numbers for the same
    2: "length",
    3: "content_filter",
    4: "content_filter",
}


class GeminiDecoder(Decoder):
    def __init__(self, request: Request, same_dialect: bool) -> None:
        super().__init__(request, same_dialect)
        self._calls: dict[int, BlockCalls] = defaultdict(BlockCalls)
        self._index = -1
        self._signature = ""
        self._finished = False

    def frame(self, name: bytes, data: bytes) -> list[Event]:
        return self._reply(loads(data))

    def whole(self, body: bytes) -> list[Event]:
        replies = loads(body)
        return [
            e for reply in (replies if isinstance(replies, list) else [replies]) for e in self._reply(reply)
        ]

    def _reply(self, reply: Json) -> list[Event]:
        if error := reply.get("error"):
            return self.fail(count(error.get("code")) or 500, error.get("message"))
        events: list[Event] = []
        for candidate in reply.get("candidates") or ():
            index = min(count(candidate.get("index")), self.request.choices - 1)
            if index != self._index:
                self._index, self._signature = index, ""
                events.append(Choice(index))
            for part in (candidate.get("content") or {}).get("parts") or ():
                events += self._part(part)
            if reason := candidate.get("finishReason"):
                self._finished = True
                if reason in _REASONS:
                    events.append(Finish(_REASONS[reason]))
                else:
                    self.failure = unfinished(reason)
        if (reply.get("promptFeedback") or {}).get("blockReason"):
            self._finished = self.done = True
            events.append(Finish("content_filter"))
        self._count(reply.get("usageMetadata") or {})
        return events

    def _part(self, part: Json) -> list[Event]:
        # Only a call's signature has to come back, but some models put it on the text before the call.
        self._signature = text(part.get("thoughtSignature")) or self._signature
        if call := part.get("functionCall"):
            signature, self._signature = self._signature, ""
            events = self._calls[self._index].whole(call.get("id"), call["name"], call.get("args"))
            return [Signature(signature, "thought_signature"), *events] if signature else events
        piece = text(part.get("text"))
        return [ThoughtDelta(piece) if part.get("thought") else TextDelta(piece)]

    def _count(self, counts: Json) -> None:
        usage = cached_inside(
            count(counts.get("promptTokenCount")), count(counts.get("cachedContentTokenCount")), 0
        )
        usage.input += count(counts.get("toolUsePromptTokenCount"))
        usage.reasoning = count(counts.get("thoughtsTokenCount"))
        usage.output = count(counts.get("candidatesTokenCount")) + usage.reasoning
        self.report(usage)
        if usage.total:
            self.usage_is_final = self._finished
        self.tier = text(counts.get("serviceTier")) or self.tier
