"""What all commands share."""

from pathlib import Path
from typing import Any

import click

from billing.errors import LedgerError
from proxy.errors import ConfigError

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="tokentill.yaml",
    envvar="TOKENTILL_CONFIG",
    help="The config file.  [default: $TOKENTILL_CONFIG, or ./tokentill.yaml]",
)


class Group(click.Group):
    """Turns every expected failure into one line and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ConfigError, LedgerError) as error:
            raise click.ClickException(str(error)) from None
