"""Carry a provider's reasoning through a caller of another dialect, in a field that callers replay.

A seal holds only strings, and each writer builds its own block from them, so a forged one can do no more
than the same reasoning sent in the provider's own dialect.
"""

import base64

import msgspec

from proxy.conversation import Reasoning

PREFIX = "tt1."


def seal(reasoning: Reasoning) -> str:
    return PREFIX + base64.urlsafe_b64encode(msgspec.json.encode(reasoning)).decode()


def is_seal(value: object) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def unseal(token: str) -> Reasoning:
    """A damaged seal belongs to no provider, and the conversation goes on without it."""
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token[len(PREFIX) :]), type=Reasoning)
    except (ValueError, RecursionError):
        return Reasoning(origin="")
