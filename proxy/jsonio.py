"""JSON that keeps a user's values exactly.

orjson reads an integer past 64 bits as a float, so it serves only for stream frames, in which a user's
numbers travel inside strings.
"""

import re
from typing import Any

import msgspec

Json = dict[str, Any]

loads = msgspec.json.Decoder().decode
dumps = msgspec.json.Encoder().encode

# An escaped backslash, a surrogate pair, or half of one
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


def without_half_characters(data: bytes) -> bytes:
    """A host that cuts text in UTF-16 may split an emoji between two events, and no parser takes a half."""
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)


def to_text(value: object) -> str:
    return dumps(value).decode()


def as_object(text: str) -> Json | None:
    """The object that the text holds, if it holds one."""
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
