"""The operator's API and page."""

from starlette.routing import BaseRoute

ROUTES: list[BaseRoute] = []
