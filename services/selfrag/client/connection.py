"""A channel to a gateway, whose calls raise selfrag's errors."""

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any, Self, TypeVar

import grpc

from selfrag.errors import UnauthenticatedError
from selfrag.runtime.rpc import CHANNEL_OPTIONS, error_from_status
from selfrag.runtime.telemetry import trace_headers
from selfrag.runtime.tls import read_authority
from selfrag.v1.policy_pb2 import Policy

Request = TypeVar("Request")
Response = TypeVar("Response")

# For calls whose duration depends on the data. Without any deadline, the server would apply its own.
_LONG_TIMEOUT_SECONDS = 365 * 86_400
_TLS = "grpcs://"
# What a header can hold. Peers refuse headers of more than 16 kilobytes.
_TOKEN = re.compile(r"[!-~]{1,15000}")


class Connection:
    def __init__(self, address: str, timeout: float | None, ca_file: str | PathLike[str] | None) -> None:
        self._address = address
        self._timeout = timeout
        self._metadata: tuple[tuple[str, str], ...] = ()
        if ca_file or address.startswith(_TLS):
            trust = grpc.ssl_channel_credentials(read_authority(ca_file) if ca_file else None)
            self.channel = grpc.secure_channel(address.removeprefix(_TLS), trust, CHANNEL_OPTIONS)
        else:
            self.channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)

    def with_token(self, token: str | None) -> Self:
        # A file, and so a mounted secret, usually ends with a line break.
        token = (token or "").strip()
        if token and not _TOKEN.fullmatch(token):
            raise UnauthenticatedError("an API key or token is one word of at most 15,000 ASCII characters")
        other = copy.copy(self)
        other._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        return other

    def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
        request: Request,
        *,
        long_running: bool = False,
    ) -> Response:
        with self._errors():
            return method(
                request,
                timeout=_LONG_TIMEOUT_SECONDS if long_running else self._timeout,
                metadata=self._headers(),
            )

    def stream(
        self,
        method: "grpc.UnaryStreamMultiCallable[Request, Response]",
        request: Request,
        *,
        long_running: bool = False,
    ) -> "Stream[Response]":
        call: Any = method(
            request,
            timeout=_LONG_TIMEOUT_SECONDS if long_running else self._timeout,
            metadata=self._headers(),
        )
        return Stream(self._messages(call), call.cancel)

    def _messages(self, call: Any) -> Iterator[Any]:
        try:
            with self._errors():
                yield from call
        finally:
            call.cancel()

    def _headers(self) -> tuple[tuple[str, str], ...]:
        return self._metadata + trace_headers()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise error_from_status(error, f"selfrag at {self._address}") from None


class Stream(Iterator[Response]):
    """A call's messages. Unlike a generator, it can be closed while another thread waits on it."""

    def __init__(self, messages: Iterator[Response], cancel: Callable[[], object]) -> None:
        self._messages = messages
        self._cancel = cancel

    def __next__(self) -> Response:
        return next(self._messages)

    def close(self) -> None:
        self._cancel()


def as_policy(policy: str | Policy) -> Policy:
    return Policy(preset=policy) if isinstance(policy, str) else policy
