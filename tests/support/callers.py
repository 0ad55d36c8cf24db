"""The three caller dialects behind one face: say a conversation in each, and read what came back."""

import json
from dataclasses import dataclass, field

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
CAP_FIELDS = {"chat": "max_tokens", "responses": "max_output_tokens", "messages": "max_tokens"}
WEATHER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
STRICT_WEATHER = WEATHER | {"additionalProperties": False}


def tool(caller, name="weather", schema=WEATHER, **fields):
    if caller == "messages":
        return {"name": name, "input_schema": schema, **fields}
    function = {"name": name, "parameters": schema, **fields}
    return {"type": "function", **({"function": function} if caller == "chat" else function)}


def round_trip(caller, calls, text=""):
    """An assistant turn with these (id, name, arguments, result) calls, and then their results."""
    if caller == "chat":
        made = [
            {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
            for i, n, a, _ in calls
        ]
        results = [{"role": "tool", "tool_call_id": i, "content": r} for i, _, _, r in calls]
        return [{"role": "assistant", "content": text or None, "tool_calls": made}, *results]
    if caller == "responses":
        made = [
            {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
            for i, n, a, _ in calls
        ]
        results = [{"type": "function_call_output", "call_id": i, "output": r} for i, _, _, r in calls]
        return [*([{"role": "assistant", "content": text}] if text else []), *made, *results]
    made = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a, _ in calls]
    results = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, _, _, r in calls]
    return [
        {"role": "assistant", "content": [{"type": "text", "text": text}] * bool(text) + made},
        {"role": "user", "content": results},
    ]


def body(caller, model, text="Hello", history=(), cap=None, **fields):
    turns = [{"role": "user", "content": text}, *history]
    capped = {CAP_FIELDS[caller]: cap} if cap else {}
    usage = {"stream_options": {"include_usage": True}} if caller == "chat" and fields.get("stream") else {}
    return {
        "model": model,
        "input" if caller == "responses" else "messages": turns,
        **capped,
        **usage,
        **fields,
    }


async def ask(proxy, caller, model, *args, suffix="", **options):
    return await proxy.post(PATHS[caller] + suffix, body(caller, model, *args, **options))


@dataclass
class Heard:
    text: str = ""
    calls: list = field(default_factory=list)  # [id, name, arguments as text]
    finish: str | None = None  # stop, tool_calls, length or content_filter
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    error: dict | None = None

    @property
    def parsed_calls(self):
        return [(call_id, name, json.loads(arguments)) for call_id, name, arguments in self.calls]


def hear(caller, answer):
    if answer.status != 200:
        return Heard(error=answer.error)
    streamed = "event-stream" in answer.headers["content-type"]
    heard = Heard()
    for event in answer.events if streamed else [answer.json]:
        if event.get("error"):
            heard.error = event["error"]
        else:
            _READERS[caller](heard, event)
    return heard


def _chat(heard, reply):
    if usage := reply.get("usage"):
        heard.prompt_tokens, heard.output_tokens = usage["prompt_tokens"], usage["completion_tokens"]
    for choice in (choice for choice in reply["choices"] if choice["index"] == 0):
        message = choice.get("message") or choice["delta"]
        heard.text += message.get("content") or ""
        heard.finish = choice["finish_reason"] or heard.finish
        for call in message.get("tool_calls", ()):
            function = call["function"]
            if "id" in call:
                assert call["type"] == "function"
                assert "message" in choice or (call["index"], function["arguments"]) == (len(heard.calls), "")
                heard.calls.append([call["id"], function["name"], function["arguments"]])
            else:
                assert (call.keys(), function.keys()) == ({"index", "function"}, {"arguments"})
                heard.calls[call["index"]][2] += function["arguments"]


def _responses(heard, event):
    kind = event.get("type")
    if kind == "response.output_text.delta":
        heard.text += event["delta"]
    elif kind == "response.output_item.added" and event["item"]["type"] == "function_call":
        heard.calls.append([event["item"]["call_id"], event["item"]["name"], ""])
    elif kind == "response.function_call_arguments.delta":
        heard.calls[-1][2] += event["delta"]
    elif kind in (None, "response.completed", "response.incomplete"):
        response = event.get("response", event)
        items = response["output"]
        text = "".join(
            part.get("text", "") for item in items if item["type"] == "message" for part in item["content"]
        )
        calls = [
            [item["call_id"], item["name"], item["arguments"]]
            for item in items
            if item["type"] == "function_call"
        ]
        assert kind is None or (text, [call[:2] for call in calls]) == (
            heard.text,
            [call[:2] for call in heard.calls],
        )
        heard.text, heard.calls = text, calls
        reason = (response.get("incomplete_details") or {}).get("reason")
        heard.finish = {"max_output_tokens": "length", None: "tool_calls" if calls else "stop"}.get(
            reason, reason
        )
        if usage := response.get("usage"):
            heard.prompt_tokens, heard.output_tokens = usage["input_tokens"], usage["output_tokens"]


def _messages(heard, event):
    delta = event.get("delta", {})
    for block in event["content"] if event["type"] == "message" else [event.get("content_block", {})]:
        heard.text += block.get("text", "")
        if block.get("type") == "tool_use":
            whole = event["type"] == "message"
            heard.calls.append([block["id"], block["name"], json.dumps(block["input"]) if whole else ""])
        heard.in_call = block["type"] == "tool_use" if block else getattr(heard, "in_call", False)
    heard.text += delta.get("text", "")
    if "partial_json" in delta and heard.in_call:
        heard.calls[-1][2] += delta["partial_json"]
    if event["type"] == "content_block_stop" and heard.in_call:
        heard.calls[-1][2] = heard.calls[-1][2] or "{}"
    if reason := event.get("stop_reason") or delta.get("stop_reason"):
        heard.finish = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}.get(
            reason, "stop"
        )
    if usage := event.get("usage") or event.get("message", {}).get("usage"):
        heard.output_tokens = usage["output_tokens"]
        if "input_tokens" in usage:
            heard.prompt_tokens = sum(n or 0 for name, n in usage.items() if name.endswith("input_tokens"))


_READERS = {"chat": _chat, "responses": _responses, "messages": _messages}
