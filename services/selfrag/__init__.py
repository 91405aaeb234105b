"""Self-RAG as a service: cited answers or honest abstentions.

The public Python API is `Client`, `AsyncClient`, their errors, and the messages in `selfrag.v1`.
"""

from typing import TYPE_CHECKING, Any

from selfrag.errors import (
    AlreadyExistsError,
    BrokenChainError,
    CancelledError,
    ConflictError,
    DeadlineError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    PermissionDeniedError,
    PreconditionError,
    SelfRagError,
    UnauthenticatedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from selfrag.client import Client
    from selfrag.client.asynchronous import AsyncClient

__all__ = [
    "AlreadyExistsError",
    "AsyncClient",
    "BrokenChainError",
    "CancelledError",
    "Client",
    "ConflictError",
    "DeadlineError",
    "InvalidInputError",
    "NotFoundError",
    "OverloadedError",
    "PermissionDeniedError",
    "PreconditionError",
    "SelfRagError",
    "UnauthenticatedError",
    "UnavailableError",
]


def __getattr__(name: str) -> Any:
    # gRPC is slow to import, and `selfrag --help` does not need it.
    if name == "Client":
        from selfrag.client import Client

        return Client
    if name == "AsyncClient":
        from selfrag.client.asynchronous import AsyncClient

        return AsyncClient
    raise AttributeError(f"module 'selfrag' has no attribute {name!r}")
