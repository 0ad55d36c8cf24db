"""Check the calls that a model makes against their tools' schemas."""

import jsonschema_rs

from proxy import limits
from proxy.conversation import Tool
from proxy.errors import Invalid, ProviderError
from proxy.jsonio import as_object
from proxy.schemas import Expansion

_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000, size_limit=2**20)
_LARGEST_EXPANSION = 16 * limits.SCHEMA_BYTES


class ArgumentChecker:
    def __init__(self, tools: list[Tool]) -> None:
        self._validators = {tool.name: _compile(tool) for tool in tools}

    def fault(self, name: str, arguments: str) -> ProviderError | None:
        validator, value = self._validators.get(name), as_object(arguments)
        if validator is None:
            return _failed(name, "there is no such tool")
        if value is None or limits.nests_too_deep(value):
            return _failed(name, "its arguments are not a JSON object")
        try:
            validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            path = "".join(
                f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path
            )
            return _failed(name, f"at arguments{path}, {error.message[:300]}")
        return None


def _compile(tool: Tool) -> jsonschema_rs.Validator:
    if Expansion(tool.schema).size > _LARGEST_EXPANSION:
        raise Invalid(tool.schema_at, "grows too large to check once its references are followed")
    try:
        return jsonschema_rs.validator_for(tool.schema, offline=True, pattern_options=_PATTERNS)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0][:300]
        raise Invalid(tool.schema_at, f"cannot be used to check calls: {reason}", "invalid_schema") from None


def _failed(name: str, why: str) -> ProviderError:
    return ProviderError("invalid_tool_arguments", f"The model's call to {name[:128]!r} is not valid: {why}.")
