"""`selfrag migrate`."""

from pathlib import Path

import click

from selfrag.errors import PreconditionError
from selfrag.frontends.cli.shared import read_settings

# A database is named after its service, with these exceptions.
_DATABASES = {"retrieval": "documents", "runtime": "stores"}


@click.command()
def migrate() -> None:
    """Bring the tables in SELFRAG_DATABASE_URL up to date, as each service also does when it starts."""
    from selfrag.runtime.database import open_database

    settings = read_settings(warn=True)
    if settings.database_url is None:
        # Otherwise a deployment that lacks the setting would migrate an empty folder and report success.
        raise PreconditionError("set SELFRAG_DATABASE_URL; a data folder is migrated whenever it is opened")
    for folder in sorted(Path(__file__).parents[2].glob("*/migrations")):
        name = _DATABASES.get(folder.parent.name, folder.parent.name)
        open_database(settings, name, folder).dispose()
        click.echo(f"The {name} tables are up to date.")
