"""The `tokentill` command. Each command imports what is heavy only when it runs."""

import click

from proxy.cli import serving
from proxy.cli.base import Group


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tokentill")
def main() -> None:
    """Meter LLM calls against prepaid wallets."""


main.add_command(serving.serve)
