"""An OpenAI-compatible API over the gateway. docs/guides/openai-and-mcp.md is the reference."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Route

from selfrag.client import Client
from selfrag.errors import SelfRagError
from selfrag.frontends.openai.chat import ChatCompletions
from selfrag.frontends.openai.errors import error_response
from selfrag.frontends.openai.models import show_model, show_models


def openai_api(client: Client) -> Starlette:
    """Serves every path below /v1."""
    app = Starlette(
        routes=[
            Route("/chat/completions", ChatCompletions(), methods=["POST"]),
            Route("/models", show_models),
            Route("/models/{name}", show_model),
        ],
        exception_handlers=dict.fromkeys([HTTPException, SelfRagError, Exception], error_response),
    )
    app.state.client = client
    return app
