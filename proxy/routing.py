"""Make a request ready for a deployment."""

from proxy import dialects
from proxy.call import Route
from proxy.checks.admission import admit
from proxy.conversation import Request
from proxy.models import Target


def prepare(request: Request, target: Target) -> Route:
    """Raises Invalid if this deployment cannot honour the request."""
    dialect = dialects.PROVIDERS[target.dialect_for(request.dialect)]
    admit(request, target, dialect)
    checker = None
    if target.config.check_arguments and request.tools:
        from proxy.checks.arguments import ArgumentChecker

        checker = ArgumentChecker(request.tools)
    return Route(target, dialect, dialect.write(request, target), checker)
