"""A model's name is a collection, and optionally a policy preset: `handbook` or `handbook:strict`."""

from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from selfrag.algorithm.policy import PRESETS
from selfrag.errors import NotFoundError
from selfrag.frontends.openai.caller import client_for


def read_model(name: str) -> tuple[str, str]:
    """Return the collection, and the preset or "" for the server's own policy."""
    collection, colon, preset = name.partition(":")
    if not collection or (colon and preset not in PRESETS):
        raise no_such_model(name)
    return collection, preset


def show_models(request: Request) -> Response:
    return JSONResponse({"object": "list", "data": [_model(name) for name in _names(request)]})


def show_model(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _names(request):
        raise no_such_model(name)
    return JSONResponse(_model(name))


def _names(request: Request) -> list[str]:
    collections = [collection.name for collection in client_for(request).list_collections()]
    return [*collections, *(f"{collection}:{preset}" for collection in collections for preset in PRESETS)]


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "selfrag"}


def no_such_model(name: str) -> NotFoundError:
    return NotFoundError(
        f"there is no model {name[:80]!r}; a model is COLLECTION or COLLECTION:PRESET, "
        "and /v1/models lists them"
    )
