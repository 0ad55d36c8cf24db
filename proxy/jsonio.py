"""JSON that keeps a user's values exactly.

orjson reads an integer past 64 bits as a float, so it serves only for stream frames, in which a user's
numbers travel inside strings.
"""

from typing import Any

import msgspec

Json = dict[str, Any]

loads = msgspec.json.Decoder().decode
dumps = msgspec.json.Encoder().encode


def to_text(value: object) -> str:
    return dumps(value).decode()


def as_object(text: str) -> Json | None:
    """The object that the text holds, if it holds one."""
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
