"""An OpenAI-compatible API over the gateway."""

from starlette.applications import Starlette

from selfrag.client import Client


def openai_api(client: Client) -> Starlette:
    """Serves every path below /v1."""
    return Starlette()
