"""Reference material that is kept outside the repository. A test that needs it skips without it."""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema_rs
import pytest

FOLDER = Path(os.environ.get("TOKENTILL_SHARED", Path(__file__).parents[3] / "shared"))


def shared(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"needs {name} in the folder that TOKENTILL_SHARED names")
    return FOLDER / name


@cache
def recordings(name):
    return [json.loads(line) for line in shared(f"recordings/{name}.jsonl").read_bytes().split(b"\n") if line]


def _with_nulls(node):
    """OpenAPI's `nullable`, in JSON Schema's terms."""
    if isinstance(node, list):
        return [_with_nulls(each) for each in node]
    if not isinstance(node, dict):
        return node
    plain = {key: _with_nulls(value) for key, value in node.items() if key != "$recursiveAnchor"}
    return {"anyOf": [plain, {"type": "null"}]} if node.get("nullable") is True else plain


@cache
def _validator(name):
    spec = _with_nulls(json.loads(shared("openai-spec/schemas.json").read_bytes()))
    return jsonschema_rs.Draft202012Validator({**spec, "$ref": f"#/components/schemas/{name}"}, offline=True)


def check_spec(name, value):
    """Validate against a schema of OpenAI's OpenAPI document."""
    _validator(name).validate(value)
