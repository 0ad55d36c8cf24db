"""Stages that the harness puts in the proxies' chain. They run inside those processes."""

import os

from billing.backends import open_ledger
from proxy.stages import Stage
from tests.chaos.callers import NUMBER_HEADER


class Witness(Stage):
    """Notes which id the proxy gave each call, since a caller that is cut off never learns it."""

    def __init__(self, app, journal):
        super().__init__(app)
        self._journal = os.open(journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def __call__(self, scope, receive, send):
        call = scope["tokentill"]
        number = int(call.headers[NUMBER_HEADER.encode()])
        os.write(self._journal, f"{call.id} {number} {os.getpid()}\n".encode())
        await self.app(scope, receive, send)


def lease(app, seconds):
    """Adds no stage. The lease is not a setting, but the chain is built before the ledger is opened."""
    open_ledger.__kwdefaults__["lease_seconds"] = seconds
    return app


def stage(name, **options):
    """Its entry in a config's chain."""
    return {"use": f"tests.chaos.{name}", "options": options}
