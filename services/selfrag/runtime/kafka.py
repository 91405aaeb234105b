"""Opens kafka-python's clients from the settings, and turns their failures into one line."""

import logging
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.net.compat import KafkaNetClient

from selfrag.errors import InvalidInputError, UnavailableError
from selfrag.runtime.settings import KafkaSettings

_CAUSE = re.compile(r"(?:Connection failed|Connection lost|attempts left\)): (.+)")
# Kafka closes the connection after a wrong login, often before its reason has been read.
_REFUSED_LOGIN = re.compile("SaslAuthenticationFailed|socket disconnected")
_TIMEOUT = re.compile("time(?:d ?)?out", re.IGNORECASE)


class _FailureCause(logging.Handler):
    """Takes the library's log, which has a line for every retry, and passwords and messages at DEBUG.

    Only that log says why a connection or a send kept failing: the exception is a bare timeout.
    """

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        found = _CAUSE.search(record.getMessage())
        # The last attempt gets only what time is left, so its timeout must not hide an earlier cause.
        if found and not (self.cause and _TIMEOUT.search(found[1])):
            self.cause = found[1]


_failure = _FailureCause()


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """What a producer, a consumer and an admin client all take. Certificates are read anew each time."""
    if not settings.servers:
        raise InvalidInputError("no broker is configured: set SELFRAG_KAFKA__BROKERS")
    timeout_ms = int(settings.timeout_seconds * 1000)
    options: dict[str, Any] = {
        "bootstrap_servers": settings.servers,
        "client_id": "selfrag",
        "bootstrap_timeout_ms": timeout_ms,
        "request_timeout_ms": timeout_ms,
        "reconnect_backoff_max_ms": 2_000,
        "security_protocol": "SSL" if settings.tls else "PLAINTEXT",
    }
    if settings.api_version:
        options["api_version"] = tuple(map(int, settings.api_version.split(".")))
    if settings.tls:
        options["ssl_context"] = _tls(settings)
    if settings.sasl_password:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password.get_secret_value(),
        }
    return options


def connect(kind: Callable[..., Any], settings: KafkaSettings, **options: Any) -> Any:
    """Make a KafkaProducer, KafkaConsumer or KafkaAdminClient. Call it within `explained`."""
    library = logging.getLogger("kafka")
    library.setLevel(logging.WARNING)
    library.addHandler(_failure)
    library.propagate = False
    # A constructor that reaches no broker leaves its thread and sockets behind.
    with ExitStack() as unless_connected:

        def network(**configuration: Any) -> Any:
            client = KafkaNetClient(**configuration)
            unless_connected.callback(client.close)
            return client

        connected = kind(**client_options(settings) | options, kafka_client=network)
        unless_connected.pop_all()
    return connected


@contextmanager
def explained(settings: KafkaSettings) -> Iterator[None]:
    _failure.cause = ""
    try:
        yield
    except KafkaError as error:
        cause = (isinstance(error, KafkaTimeoutError) and _failure.cause) or str(error)
        if settings.sasl_password:
            cause = cause.replace(settings.sasl_password.get_secret_value(), "***")
            if _REFUSED_LOGIN.search(cause):
                cause += "; check SELFRAG_KAFKA__SASL_USERNAME, SASL_PASSWORD and SASL_MECHANISM"
        raise UnavailableError(
            f"cannot use the topic {settings.topic} at {settings.brokers}: {' '.join(cause.split())[:300]}"
        ) from None


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
    except OSError as error:
        raise InvalidInputError(f"cannot load SELFRAG_KAFKA__TLS_CA_FILE: {error.strerror}") from None
    if settings.tls_cert_file:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        password = settings.tls_key_password.get_secret_value() if settings.tls_key_password else ""
        try:
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password)
        except OSError as error:
            raise InvalidInputError(
                f"cannot load SELFRAG_KAFKA__TLS_CERT_FILE with its key and password: {error.strerror}"
            ) from None
    return context
