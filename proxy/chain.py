"""Wire the stages that the config lists into one ASGI app."""

from importlib import import_module
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.config.convert import suggest
from proxy.config.schema import DEFAULT_CHAIN, StageConfig
from proxy.errors import ConfigError


def build_chain(entries: tuple[str | StageConfig, ...]) -> ASGIApp:
    stages = [StageConfig(use=entry) if isinstance(entry, str) else entry for entry in entries]
    classes = [_load(stage.use) for stage in stages]
    _check_order(classes)
    app: ASGIApp = _beyond_the_end
    for stage, middleware in zip(reversed(stages), reversed(classes), strict=True):
        try:
            app = middleware(app, **stage.options)
        except TypeError as error:
            raise ConfigError("chain", f"{stage.use} does not take these options: {error}") from None
    return app


def _load(name: str) -> Any:
    if name.lower() in DEFAULT_CHAIN:
        name = f"proxy.stages.{name.lower()}:{name.title()}"
    module, _, attribute = name.partition(":")
    if not attribute:
        raise ConfigError(
            "chain", f"{name!r} is neither a stage nor module:Class: {suggest(name, DEFAULT_CHAIN)}"
        )
    try:
        return getattr(import_module(module), attribute)
    except AttributeError as error:
        raise ConfigError("chain", f"cannot load {name} ({error}): check the name of the class") from None
    except (ImportError, ValueError, TypeError) as error:
        raise ConfigError(
            "chain", f"cannot load {name} ({error}): put its module beside the config"
        ) from None


def _check_order(classes: list[Any]) -> None:
    """Each built-in stage needs what the one before it leaves. A subclass can stand in for one."""
    built_in = {name: _load(name) for name in DEFAULT_CHAIN}
    roles = [
        next(
            (name for name, base in built_in.items() if isinstance(each, type) and issubclass(each, base)),
            None,
        )
        for each in classes
    ]
    if tuple(filter(None, roles)) != DEFAULT_CHAIN or roles[-1] is None:
        order = ", ".join(DEFAULT_CHAIN)
        raise ConfigError(
            "chain", f"is unsafe: list {order}, once each and in that order, with the transcoder last"
        )


async def _beyond_the_end(scope: Scope, receive: Receive, send: Send) -> None:
    raise RuntimeError("the last stage must answer")
