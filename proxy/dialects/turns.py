"""The rules of a tool conversation that every dialect shares."""

import hashlib
import re

from msgspec.structs import replace

from proxy.conversation import (
    Media,
    Native,
    Part,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    Unread,
)
from proxy.errors import Invalid
from proxy.jsonio import Json, as_object, to_text
from proxy.models import Target

NO_OUTPUT = "(no output)"
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]+")


class Pairing:
    """Joins each result to its call, as a reader meets them."""

    def __init__(self, history_is_whole: bool = True) -> None:
        self._waiting: dict[str, ToolCall] = {}
        self.history_is_whole = history_is_whole
        self.native_calls: set[str] = set()  # of built-in tools, which a plain result may answer

    def call(self, call: ToolCall, id_field: str) -> ToolCall:
        if self._waiting.setdefault(call.id, call) is not call:
            raise Invalid(f"{call.at}.{id_field}", f"repeats the id {call.id!r} within one turn")
        return call

    def result(self, result: ToolResult, at: str, id_field: str) -> ToolResult:
        if call := self._waiting.pop(result.id, None):
            call.result = result
        elif self.history_is_whole and result.id not in self.native_calls:
            raise Invalid(
                f"{at}.{id_field}", f"is {result.id!r}, but no tool call is waiting for that result"
            )
        return result

    def end_turn(self) -> None:
        for call in self._waiting.values():
            raise Invalid(call.at, f"is a tool call ({call.id!r}) with no result after it")


def portable_id(call_id: str, salt: int = 0) -> str:
    """An id that every provider takes, always the same for the same input."""
    return "call_" + hashlib.sha256(f"{salt} {call_id}".encode()).hexdigest()[:32]


def is_plain_id(call_id: str, longest: int) -> bool:
    return len(call_id) <= longest and _PLAIN_ID.fullmatch(call_id) is not None


def arguments_text(call: ToolCall) -> str:
    if isinstance(call.arguments, str):
        return call.arguments if call.arguments.strip() else "{}"
    return to_text(call.arguments)


def arguments_object(arguments: str | Json) -> Json:
    """Broken arguments are wrapped, so that the model can read the tool's error and try again."""
    if not isinstance(arguments, str):
        return arguments
    parsed = as_object(arguments) if arguments.strip() else {}
    return {"raw_arguments": arguments} if parsed is None else parsed


def result_text(result: ToolResult) -> str:
    return "\n".join(part.text for part in result.parts if type(part) is Text)


def visible(parts: list[Part]) -> list[Part]:
    """A result's parts, less blank text and what is only there to be counted."""
    return [part for part in parts if (part.text.strip() if type(part) is Text else type(part) is not Unread)]


def arrange(request: Request, target: Target, dialect: str, longest_id: int = 64) -> list[Turn]:
    """The turns as the strictest provider wants them.

    Blank text, others' reasoning and empty turns are gone, and neighbours of one role are merged. Each
    turn's results open the next, in the order of the calls, under ids that are plain and unique.
    """
    turns: list[Turn] = []
    due: list[Part] = []
    seen: set[str] = set()
    origins = (target.origin, dialect)
    for turn in request.turns:
        if due and turn.role != "assistant":
            turns.append(Turn("user", due))
            due = []
        parts: list[Part] = []
        for part in turn.parts:
            if type(part) is Text:
                if part.text and not part.text.isspace():
                    parts.append(part)
            elif type(part) is ToolCall:
                assert part.result, "readers pair every call"
                result = part.result
                if part.id in seen or not is_plain_id(part.id, longest_id):
                    new_id = portable_id(part.id, len(seen) if part.id in seen else 0)
                    seen.add(part.id)
                    part, result = replace(part, id=new_id), replace(result, id=new_id)
                seen.add(part.id)
                parts.append(part)
                due.append(result)
            elif (
                type(part) is Media
                or (type(part) is Reasoning and part.origin in origins)
                or (type(part) is Native and request.dialect == dialect)
            ):
                parts.append(part)
        if parts:
            _add(turns, turn, parts)
    if turns and _only_reasoning(turns[-1]):
        turns.pop()
    return turns


def _add(turns: list[Turn], source: Turn, parts: list[Part]) -> None:
    if turns and turns[-1].role != source.role and _only_reasoning(turns[-1]):
        turns.pop()
    if turns and turns[-1].role == source.role:
        turns[-1].parts += parts
    else:
        turns.append(Turn(source.role, parts))


def _only_reasoning(turn: Turn) -> bool:
    return type(turn.parts[0]) is Reasoning and all(type(part) is Reasoning for part in turn.parts)


def split_system(turns: list[Turn]) -> tuple[list[Part], list[Turn]]:
    """For providers with one system prompt, and roles that alternate from the user's."""
    system: list[Part] = []
    rest: list[Turn] = []
    for turn in turns:
        if turn.role == "system":
            system += turn.parts
        elif rest and rest[-1].role == turn.role:
            rest[-1].parts += turn.parts
        else:
            rest.append(turn)
    if not rest or rest[0].role != "user":
        rest.insert(0, Turn("user", [Text("(start)")]))
    return system, rest
