"""The most that a request, or a provider's reply, may hold. docs/limits-and-errors.md has the table."""

import gc

BODY_BYTES = 32 * 2**20
BODY_SECONDS = 60.0  # to send the whole body
NESTING = 128
PUNCTUATION = 2_000_000  # commas and opening brackets, which bound the values to parse
MESSAGES = 20_000
TOOLS = 1_024
SCHEMA_BYTES = 256 * 2**10
NAME_LENGTH = 128
SHORT_NAME_LENGTH = 64  # in Chat Completions and on Bedrock
ID_LENGTH = 1_024
CHOICES = 128
PATTERNS = 256  # in the schemas of one request, where calls are checked against them
CHECK_STEPS = 100_000  # applications of a subschema to a value, in checking one call
REPLY_BYTES = 64 * 2**20  # an unstreamed reply, or one event of a stream

# Work on a body past this size leaves the event loop, so that other callers' streams keep flowing.
INLINE_BYTES = 512 * 2**10


def nests_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(NESTING):
        # The children of every list and dict in one C call: a walk in Python takes twenty times as long.
        level = gc.get_referents(*level)
        if not level:
            return False
    return any(isinstance(child, dict | list) for child in level)


def has_too_many_values(body: bytes) -> bool:
    return len(body) > PUNCTUATION and sum(map(body.count, b",[{")) > PUNCTUATION
