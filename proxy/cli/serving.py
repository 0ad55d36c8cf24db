"""The commands that run a proxy."""

from pathlib import Path

import click

from proxy.cli.base import config_option


@click.command()
@config_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8402, type=click.IntRange(1, 65535), show_default=True)
@click.option("--workers", default=1, type=click.IntRange(1), show_default=True)
def serve(config_path: Path, host: str, port: int, workers: int) -> None:
    """Run the proxy."""
    from proxy import server

    server.serve(config_path, host, port, workers)
