"""Read a config file."""

from pathlib import Path

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError

from proxy.config.convert import Plain, convert
from proxy.config.schema import Config
from proxy.errors import ConfigError


class _KeepText(SafeConstructor):
    """Leaves the typing to the schema: `0.06` stays exact, and a model may be named `4.10` or `true`."""


for _tag in ("bool", "int", "float", "timestamp"):
    _KeepText.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: Plain(node.value))


def load_config(path: Path) -> Config:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _KeepText
    try:
        document = yaml.load(path.read_bytes())
    except OSError as error:
        raise ConfigError(str(path), f"{error.strerror}: `tokentill init` writes a config") from None
    except YAMLError as error:
        raise _syntax_error(path, error) from None
    return parse_config(document, path.resolve().parent)


def parse_config(document: object, folder: Path) -> Config:
    """Type a loaded document, and anchor its relative paths in the folder."""
    try:
        config = msgspec.convert(convert(document, msgspec.inspect.type_info(Config), ""), Config)
    except msgspec.ValidationError as error:
        raise ConfigError("the file", str(error)) from None
    state_dir = folder / Path(config.state_dir).expanduser()
    ledger = config.ledger or f"sqlite:///{state_dir / 'ledger.db'}"
    if ledger.lower().startswith("sqlite:///"):
        ledger = f"sqlite:///{folder / Path(ledger[len('sqlite:///') :]).expanduser()}"
    return msgspec.structs.replace(
        config, state_dir=str(state_dir), ledger=ledger, currency=config.currency.upper()
    )


def _syntax_error(path: Path, error: YAMLError) -> ConfigError:
    """The parser's own message quotes the line, which may hold a secret."""
    mark = getattr(error, "problem_mark", None)
    place = f"{path}, line {mark.line + 1}" if mark else str(path)
    problem = getattr(error, "problem", None) or f"{getattr(error, 'reason', 'unreadable')}: save it as UTF-8"
    if isinstance(error, DuplicateKeyError):
        problem = f"{problem.partition(' with value')[0]}: keep one of the two"
    elif "'{'" in problem:
        problem += ': inside braces or brackets, write a variable in quotes, as "${NAME}"'
    return ConfigError(place, problem)
