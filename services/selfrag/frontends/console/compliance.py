"""Holds, erasure and replay."""

from starlette.routing import Route

ROUTES: list[Route] = []
