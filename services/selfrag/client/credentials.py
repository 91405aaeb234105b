"""What a command or the finetune consumer presents to a gateway, from the settings."""

from pathlib import Path
from typing import TypedDict

from selfrag.runtime.settings import Settings


class Credentials(TypedDict):
    token: str | None
    ca_file: Path | None


def credentials(settings: Settings, *, remote: bool = True) -> Credentials:
    """The root key is sent only to the data folder's own gateway, which is reached over loopback."""
    secret = settings.token or (None if remote else settings.auth.root_key)
    return Credentials(
        token=secret.get_secret_value() if secret else None, ca_file=settings.tls.ca_file if remote else None
    )
