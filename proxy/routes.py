"""The unmetered routes for callers, and the platform's probes."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from billing.money import format_amount
from billing.records import Key
from proxy.errors import ApiError
from proxy.gateway import Gateway
from proxy.jsonio import Json

_EPOCH = "1970-01-01T00:00:00Z"


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.scope["tokentill.gateway"]
    return gateway


async def key_of(request: Request) -> Key:
    return (await gateway_of(request).keyring.identify(dict(request.scope["headers"])))[0]


async def _usable_models(request: Request) -> dict[str, Json]:
    """Each has the fields that either SDK expects."""
    allowed = (await key_of(request)).models
    return {
        name: {"id": name, "object": "model", "created": 0, "owned_by": "tokentill"}
        | {"type": "model", "display_name": name, "created_at": _EPOCH}
        for name in gateway_of(request).setup.models
        if allowed is None or name in allowed
    }


async def list_models(request: Request) -> Response:
    models = await _usable_models(request)
    return JSONResponse({"object": "list", "data": list(models.values()), "has_more": False})


async def get_model(request: Request) -> Response:
    if model := (await _usable_models(request)).get(request.path_params["name"]):
        return JSONResponse(model)
    raise ApiError(
        404, "model_not_found", "There is no such model: GET /v1/models lists them.", param="model"
    )


async def get_wallet(request: Request) -> Response:
    gateway = gateway_of(request)
    wallet = await gateway.ledger.wallet((await key_of(request)).account)
    amounts = {name: format_amount(getattr(wallet, name, 0)) for name in ("balance", "held", "available")}
    return JSONResponse(amounts | {"currency": gateway.setup.config.currency})


async def healthz(request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def readyz(request: Request) -> Response:
    await gateway_of(request).ledger.wallet("")
    return JSONResponse({"status": "ready"})


ROUTES = [
    Route("/v1/models", list_models),
    Route("/v1/models/{name:path}", get_model),
    Route("/v1/wallet", get_wallet),
    Route("/healthz", healthz),
    Route("/readyz", readyz),
]
