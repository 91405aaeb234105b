"""A channel to a gateway, whose calls raise selfrag's errors."""

import copy
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from typing import Any, Self, TypeVar, cast

import grpc

from selfrag.errors import UnauthenticatedError
from selfrag.limits import TOKEN_CHARACTERS
from selfrag.runtime.rpc import CHANNEL_OPTIONS, error_from_status
from selfrag.runtime.telemetry import trace_headers
from selfrag.runtime.tls import read_authority
from selfrag.v1.policy_pb2 import Policy

Request = TypeVar("Request")
Response = TypeVar("Response")

# For calls whose duration depends on the data. Without any deadline, the server would apply its own.
_LONG_TIMEOUT_SECONDS = 365 * 86_400
_TLS = "grpcs://"
_TOKEN = re.compile(rf"[!-~]{{1,{TOKEN_CHARACTERS}}}")

cancellation: ContextVar[Future[None]] = ContextVar("cancellation")
"""Where AsyncClient has set this, a call is cancelled once the future is done."""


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
            raise UnauthenticatedError(
                f"an API key or token is one word of at most {TOKEN_CHARACTERS:,} ASCII characters"
            )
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
            if cancellation.get(None):
                return cast(Response, self._start(method.future, request, long_running).result())
            return cast(Response, self._start(method, request, long_running))

    def stream(
        self,
        method: "grpc.UnaryStreamMultiCallable[Request, Response]",
        request: Request,
        *,
        long_running: bool = False,
    ) -> "Stream[Response]":
        call = self._start(method, request, long_running)
        return Stream(self._messages(call), call.cancel)

    def _messages(self, call: Any) -> Iterator[Any]:
        try:
            with self._errors():
                yield from call
        finally:
            call.cancel()

    def _start(self, method: Callable[..., Any], request: object, long_running: bool) -> Any:
        timeout = _LONG_TIMEOUT_SECONDS if long_running else self._timeout
        call = method(request, timeout=timeout, metadata=self._metadata + trace_headers())
        if cancelled := cancellation.get(None):
            cancelled.add_done_callback(lambda _: call.cancel())
        return call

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
