"""What the commands share: the connection, batch input and output."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache, reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from selfrag.errors import InvalidInputError
from selfrag.frontends.messages import to_json

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from selfrag.client import Client, ScopeOptions
    from selfrag.runtime.settings import Settings

Command = Callable[..., Any]
Row = dict[str, Any]

SCOPE_FIELDS = ("tenant", "collection", "groups", "end_user", "subject", "labels")
_ADDRESS = re.compile(r"(?:grpcs://)?(?:dns:///)?[^\s/]+:\d{1,5}|unix:.+")

json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,  # Commands ask `wants_json`, or leave the choice to `emit`.
    callback=lambda context, _option, given: context.meta.update(json=given),
    help="Print JSON alone.",
)


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Combine decorators, as if they were written one above another."""
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


tenant_options = stacked(
    click.option("--server", envvar="SELFRAG_SERVER", metavar="HOST:PORT", help="Use this gateway."),
    click.option("--tenant", envvar="SELFRAG_TENANT", default="", metavar="NAME", help="The tenant."),
)
_connection_options = stacked(
    tenant_options,
    click.option("--collection", default="", metavar="NAME", help="The collection.  [default: default]"),
    click.option("--group", "groups", multiple=True, metavar="NAME", help="A group of the end user's."),
    click.option("--user", "end_user", default="", metavar="ID", help="The end user."),
    click.option("--subject", default="", metavar="ID", help="Whom this concerns, such as a customer."),
    click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", help="A tag, such as a ticket id."),
)


def connected(command: Command, *, shared: bool = False) -> Command:
    """Add the connection and scope options to a command, and call it with a `client`.

    Pass `shared` for a long-running command. While it holds the data folder, other commands connect to it.
    """

    @wraps(command)
    def run(connect: Callable[[], "Client"], **arguments: Any) -> Any:
        return command(client=connect(), **arguments)

    return connectable(run, shared=shared)


def connectable(command: Command, *, shared: bool = False) -> Command:
    """As `connected`, for a command that may need no server: it gets `connect`, which returns the client."""

    @wraps(command)
    def run(server: str | None, **arguments: Any) -> Any:
        scope: Any = {name: arguments.pop(name) for name in SCOPE_FIELDS}
        scope["labels"] = pairs(scope["labels"], "--label")
        with ExitStack() as stack:
            connect = cache(lambda: stack.enter_context(open_client(server, scope, shared)))
            return command(connect=connect, **arguments)

    return _connection_options(run)


# What most commands take: --json, and the options that connect them to a gateway.
client_options = stacked(json_option, connected)


def read_settings(overrides: Row | None = None, *, warn: bool = False) -> "Settings":
    """Load the settings. With `warn`, first name any SELFRAG_ variable that is not one of them."""
    from selfrag.runtime.settings import load_settings
    from selfrag.runtime.settings.variables import warn_of_unknown_variables

    if warn:
        warn_of_unknown_variables()
    return load_settings(**(overrides or {}))


def check_address(address: str, flag: str) -> None:
    # gRPC would take a bare host for port 443, and a URL for a host that does not resolve.
    if not _ADDRESS.fullmatch(address):
        raise InvalidInputError(f"{flag} takes HOST:PORT, not {address[:80]!r}")


@contextmanager
def open_client(server: str | None, scope: "ScopeOptions", shared: bool = False) -> Iterator["Client"]:
    from selfrag.client import Client
    from selfrag.client.credentials import credentials

    settings = read_settings(warn=True)
    if server:
        check_address(server, "--server")
        gateway: AbstractContextManager[str] = nullcontext(server)
    else:
        from selfrag.app.embedded import local_gateway

        gateway = local_gateway(settings, shared=shared)
    # A first call in this process may have to fetch the models, which no deadline should cut short.
    timeout = settings.timeout_seconds if server else 24 * 3600
    with (
        gateway as address,
        Client(address, timeout=timeout, **credentials(settings, remote=bool(server)), **scope) as client,
    ):
        if settings.token and not scope.get("tenant"):
            # Look up the token's tenant, because commands record it in the files that they write.
            yield client.scoped(tenant=client.scoped(end_user="", groups=()).keys.whoami().scope.tenant)
        else:
            yield client


def pairs(items: Iterable[str], flag: str) -> dict[str, str]:
    """Read KEY=VALUE options, the last value of a key winning."""
    return {key: values[-1] for key, values in multi_pairs(items, flag).items()}


def multi_pairs(items: Iterable[str], flag: str) -> dict[str, list[str]]:
    """Read KEY=VALUE options, keeping every value of a key."""
    found: dict[str, list[str]] = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not key or not equals:
            raise InvalidInputError(f"{flag} takes KEY=VALUE, not {item!r}")
        found.setdefault(key, []).append(value)
    return found


def _read_batch(path: str, text_key: str, optional: Mapping[str, type]) -> list[Row]:
    """Read a JSON Lines file ("-" for standard input), and check every row before any work starts.

    Each row needs an `id` and a `text_key`. An optional key that is null counts as absent.
    """
    from selfrag.text.json_lines import read_json_lines

    if not path or (path == "-" and sys.stdin is None):
        raise InvalidInputError('--batch takes a file, or "-" with something on standard input')
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
    rows = []
    for number, row in read_json_lines(data):
        if isinstance(row, InvalidInputError):
            raise InvalidInputError(f"{path}, line {number}: {row} (a batch is JSON Lines)")
        row = {key: value for key, value in row.items() if value is not None}
        if missing := [key for key in ("id", text_key) if key not in row]:
            raise InvalidInputError(f"{path}, line {number}: there is no {missing[0]!r}")
        try:
            json.dumps(row["id"], allow_nan=False)
        except ValueError:
            raise InvalidInputError(f"{path}, line {number}: the id {row['id']} is not valid JSON") from None
        for key, kind in {text_key: str, **optional}.items():
            if key in row and not isinstance(row[key], kind):
                expected = "a list" if kind is list else "text"
                raise InvalidInputError(f"{path}, line {number}: {key!r} must be {expected}")
        rows.append(row)
    if not rows:
        click.echo(printable(f"warning: {path} has no rows"), err=True)
    return rows


def run_batch(path: str, run: Callable[[Row], None], text_key: str, **optional: type) -> None:
    """Run each row, with a progress bar. A row that is invalid is named, and the rest still run."""
    from selfrag.client.retries import retrying

    rows, refused = _read_batch(path, text_key, optional), 0
    quiet = not sys.stderr.isatty() or sys.stdout.isatty()
    with click.progressbar(rows, file=sys.stderr, hidden=quiet, show_pos=True) as progress:
        for row in progress:
            try:
                retrying(run, row)
            except InvalidInputError as error:
                refused += 1
                click.echo(printable(f"error: id {row['id']!r}: {error}"), err=True)
    if refused:
        raise InvalidInputError(f"{refused} of {len(rows)} rows were refused")


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def emit(value: "Message | Row", text: str, **extra: Any) -> None:
    """Print a command's result: `value` with --json, and otherwise `text`."""
    emit_json(value, **extra) if wants_json() else click.echo(printable(text))


def emit_json(value: "Message | Row", **extra: Any) -> None:
    """Print one object on one line, with the `extra` keys first."""
    line = json.dumps(extra | (value if isinstance(value, dict) else to_json(value)), ensure_ascii=False)
    # Some line readers split on these, and terminals act on the C1 control characters.
    click.echo(escape_in_json("[\x7f-\x9f\u2028\u2029]", line))


def escape_in_json(characters: str, line: str) -> str:
    return re.sub(characters, lambda found: f"\\u{ord(found[0]):04x}", line)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row on one line, never wrapped or cut, so that an id can be copied or found with grep."""
    from rich.cells import cell_len, set_cell_size

    lines = [header, *([one_cell(str(value)) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join([*map(set_cell_size, line[:-1], widths), line[-1]]).rstrip())


def one_cell(value: str) -> str:
    return printable(value).replace("\n", " ").replace("\t", " ")


def exit_now(status: int) -> NoReturn:
    """End the process once its stores are closed, although other threads may be inside a model or gRPC.

    An ordinary exit would wait for them, and can abort if one of them wakes in a dying interpreter.
    """
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def require_utf8(text: str, noun: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidInputError(f"the {noun} {text[:60]!a} is not valid UTF-8") from None


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def printable(text: str) -> str:
    """Replace the characters that would let a user's text control the terminal."""
    return re.sub(
        "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", text.replace("\r\n", "\n")
    )
