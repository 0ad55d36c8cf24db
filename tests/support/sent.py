"""Read what a provider was sent, whatever its dialect, and hold it to the vendor's own description."""

import json
from functools import cache

import botocore.session
from botocore.validate import validate_parameters
from google.genai import types as gemini_types


@cache
def _converse_shape():
    return (
        botocore.session.get_session()
        .get_service_model("bedrock-runtime")
        .operation_model("Converse")
        .input_shape
    )


def check_vendor_rules(model, body):
    if model == "converse":
        validate_parameters({"modelId": "m", **body}, _converse_shape())
    elif model == "gemini":
        for content in body["contents"]:
            gemini_types.Content.model_validate_json(json.dumps(content))
        for tool in body.get("tools", ()):
            gemini_types.Tool.model_validate(tool)
        gemini_types.ToolConfig.model_validate(body.get("toolConfig", {}))
        gemini_types.GenerationConfig.model_validate(body["generationConfig"])
    if model in ("converse", "gemini", "messages"):
        roles = [turn["role"] for turn in body.get("messages") or body["contents"]]
        assert roles[0] == "user"
        assert all(a != b for a, b in zip(roles, roles[1:], strict=False))  # noqa: RUF007


def cap_of(body):
    holder = body.get("inferenceConfig") or body.get("generationConfig") or body
    (name,) = (name for name in holder if name.startswith("max"))
    return holder[name]


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def tool_history(body):
    """The calls as (id, name, arguments) and the results as (id, text), in the order sent."""
    calls, results = [], []
    for turn in body.get("messages") or body.get("contents") or body["input"]:
        blocks = turn.get("parts") or (turn["content"] if isinstance(turn.get("content"), list) else [])
        for block in (turn, *turn.get("tool_calls", ()), *blocks):
            match block:
                case {"id": i, "function": {"name": name, "arguments": text}} | {
                    "call_id": i,
                    "name": name,
                    "arguments": text,
                }:
                    calls.append((i, name, json.loads(text)))
                case (
                    {"type": "tool_use", "id": i, "name": name, "input": value}
                    | {"toolUse": {"toolUseId": i, "name": name, "input": value}}
                    | {"functionCall": {"id": i, "name": name, "args": value}}
                ):
                    calls.append((i, name, value))
                case (
                    {"tool_call_id": i, "content": content}
                    | {"call_id": i, "output": content}
                    | {"tool_use_id": i, "content": content}
                    | {"toolResult": {"toolUseId": i, "content": content}}
                    | {"functionResponse": {"id": i, "response": {"output": content}}}
                ):
                    results.append((i, _text(content)))
    return calls, results
