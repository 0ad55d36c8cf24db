"""The operator's API and page. `office` does the work, for them and for the CLI."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from proxy.admin.routes import ROUTES as ROUTES
else:

    def __getattr__(name):
        """`ROUTES` brings the whole web stack with it, which the CLI can start without."""
        if name != "ROUTES":
            raise AttributeError(name)
        from proxy.admin.routes import ROUTES

        return ROUTES
