"""The admin API as one table, from which both its routes and its OpenAPI document follow."""

from collections.abc import Awaitable, Callable
from typing import Any, get_type_hints

from proxy.admin.forms import Form
from proxy.admin.office import Office

Action = Callable[..., Awaitable[object]]

# An action's arguments are the path's parameters, and a `form`: the query of a GET, or else the body.
OPERATIONS: dict[str, dict[str, Action]] = {
    "/admin/accounts": {"GET": Office.accounts},
    "/admin/accounts/{account}": {"GET": Office.account, "PATCH": Office.set_terms},
    "/admin/accounts/{account}/credits": {"POST": Office.credit},
    "/admin/accounts/{account}/refunds": {"POST": Office.refund},
    "/admin/accounts/{account}/adjustments": {"POST": Office.adjust},
    "/admin/accounts/{account}/keys": {"GET": Office.keys, "POST": Office.create_key},
    "/admin/accounts/{account}/events": {"GET": Office.events},
    "/admin/keys/{id}": {"DELETE": Office.revoke_key},
    "/admin/events": {"GET": Office.events},
    "/admin/usage": {"GET": Office.usage},
    "/admin/site": {"GET": Office.site},
}


def form_of(action: Action) -> type[Form] | None:
    return get_type_hints(action).get("form")


def answer_of(action: Action) -> Any:
    return get_type_hints(action)["return"]
