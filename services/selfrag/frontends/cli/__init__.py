"""The `selfrag` command.

These modules import little more than click until a command runs, which keeps `--help` quick.
"""

import logging
import os
import sys

import click

from selfrag.errors import SelfRagError
from selfrag.frontends.cli.accept_loss import accept_loss
from selfrag.frontends.cli.ask import ask
from selfrag.frontends.cli.audit import audit
from selfrag.frontends.cli.calibrate import calibrate
from selfrag.frontends.cli.chat import chat
from selfrag.frontends.cli.conversations import conversations
from selfrag.frontends.cli.doctor import doctor
from selfrag.frontends.cli.documents import documents
from selfrag.frontends.cli.evaluate import evaluate
from selfrag.frontends.cli.finetune import finetune
from selfrag.frontends.cli.ingest import ingest
from selfrag.frontends.cli.keys import keys
from selfrag.frontends.cli.mcp import mcp
from selfrag.frontends.cli.migrate import migrate
from selfrag.frontends.cli.search import search
from selfrag.frontends.cli.serve import serve
from selfrag.frontends.cli.shared import exit_now, printable, require_utf8
from selfrag.frontends.cli.verify import verify


@click.group(
    commands=[
        accept_loss,
        ask,
        audit,
        calibrate,
        chat,
        conversations,
        doctor,
        documents,
        evaluate,
        finetune,
        ingest,
        keys,
        mcp,
        migrate,
        search,
        serve,
        verify,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="selfrag", message="selfrag %(version)s")
def selfrag() -> None:
    """Ask questions of your documents, and get cited answers or honest abstentions."""


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("selfrag").setLevel(logging.INFO)
    if sys.stdout is None:
        _fail("standard output is closed", 1)
    # JSON is UTF-8 everywhere; a terminal that is not gets "?" for what it cannot show.
    encoding = None if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(encoding=encoding, errors="replace")  # type: ignore[union-attr]
    try:
        for argument in sys.argv[1:]:
            require_utf8(argument, "argument")
        sys.exit(selfrag(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        click.echo("error: interrupted", err=True)
        exit_now(130)
    except SelfRagError as error:
        _fail(str(error), 1)
    except OSError as error:
        # Discard the buffered output, since flushing it at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"{error.filename or 'output'}: {error.strerror or error}", 1)


def _fail(message: str, status: int) -> None:
    click.echo(f"error: {printable(' '.join(message.split()))}", err=True)
    sys.exit(status)
