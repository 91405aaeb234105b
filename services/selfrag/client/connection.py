"""A channel to a gateway, whose calls raise selfrag's errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import grpc

from selfrag.runtime.rpc import CHANNEL_OPTIONS, error_from_status
from selfrag.v1.policy_pb2 import Policy

Request = TypeVar("Request")
Response = TypeVar("Response")

# For calls that last as long as their data. With no deadline at all, the server would apply its own.
_PATIENCE = 365 * 86_400


class Connection:
    def __init__(self, address: str, timeout: float | None) -> None:
        self._address = address
        self._timeout = timeout
        self.channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)

    def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
        request: Request,
        *,
        patient: bool = False,
    ) -> Response:
        with self._errors():
            return method(request, timeout=_PATIENCE if patient else self._timeout)

    def stream(
        self,
        method: "grpc.UnaryStreamMultiCallable[Request, Response]",
        request: Request,
        *,
        patient: bool = False,
    ) -> Iterator[Response]:
        call: Any = method(request, timeout=_PATIENCE if patient else self._timeout)
        try:
            with self._errors():
                yield from call
        finally:
            call.cancel()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise error_from_status(error, f"selfrag at {self._address}") from None


def as_policy(policy: str | Policy) -> Policy:
    return Policy(preset=policy) if isinstance(policy, str) else policy
