"""E-mail: the headers, the body, and each attachment under its name."""

import email
import email.policy
import mimetypes
import re
from contextlib import suppress
from contextvars import ContextVar
from email.message import MIMEPart
from pathlib import PurePath
from typing import cast

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Builder, Parsed, one_line
from selfrag.retrieval.formats.files import SUFFIXES, parse_file
from selfrag.retrieval.formats.html import write_html
from selfrag.retrieval.formats.limits import MAX_MAIL_DEPTH
from selfrag.retrieval.formats.text import parse_text
from selfrag.text.encoding import decode

_HEADERS = ("Subject", "From", "To", "Cc", "Date")
_SIGNATURE = re.compile(r"application/(?:x-)?(?:pkcs7|pgp)-signature")
_ENCRYPTED = re.compile(r"multipart/encrypted|application/(?:x-)?pkcs7-mime")
_SECTION_LEVEL = 2

_depth = ContextVar("depth", default=0)  # How many messages enclose the one that is being read.


def parse(data: bytes) -> Parsed:
    if b"\0" in data[:4]:  # Windows tools may save a message as UTF-16.
        data = decode(data).encode()
    message = email.message_from_bytes(
        data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default
    )
    if not any(name in message for name in (*_HEADERS, "Content-Type")):
        raise InvalidInputError("corrupt EML file: it does not start with the headers of a message")
    builder = Builder()
    headers = {name: _header(message, name) for name in _HEADERS}
    write_headers(builder, headers)
    attachments: list[MIMEPart] = []
    _write_body(builder, message, attachments)
    for part in attachments:
        write_attachment(builder, _file_name(part), _content(part))
    return builder.build(headers["Subject"])


def write_headers(builder: Builder, headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if value.strip():
            builder.add(f"{name}: {value}")


def write_text(builder: Builder, text: str) -> None:
    _write_parsed(builder, parse_text(text))


def write_attachment(builder: Builder, name: str, data: bytes) -> None:
    name = one_line(name)[-150:]
    outer = _depth.set(_depth.get() + 1)
    try:
        if _depth.get() > MAX_MAIL_DEPTH:
            raise InvalidInputError(f"it is nested over the limit of {MAX_MAIL_DEPTH} messages")
        if PurePath(name).suffix.lower() not in SUFFIXES:
            raise InvalidInputError("its format is not supported")
        parsed = parse_file(name, data)
    except InvalidInputError as error:
        builder.warnings.append(f'Attachment "{name}" was not read: {error}.')
        return
    finally:
        _depth.reset(outer)
    builder.add_heading(f"Attachment: {name}", _SECTION_LEVEL)
    _write_parsed(builder, parsed)
    builder.warnings += [f'Attachment "{name}": {warning}' for warning in parsed.warnings]
    builder.ocr_pages |= parsed.ocr_pages


def _write_parsed(builder: Builder, parsed: Parsed) -> None:
    for block in parsed.blocks:
        text, level = parsed.text[block.start : block.end], _SECTION_LEVEL + len(block.section)
        if block.kind == "heading":
            builder.add_heading(text, level, block.page)
        else:
            builder.close_sections(level + 1)
            builder.open_lists = block.depth - (block.kind == "row")
            builder.add(text, block.kind, block.page)
    builder.open_lists = 0


def _header(message: MIMEPart, name: str) -> str:
    try:
        return ", ".join(map(str, message.get_all(name, [])))
    except (ValueError, IndexError, AttributeError, TypeError):  # Malformed addresses provoke all of these.
        return ", ".join(value for key, value in message.raw_items() if key.lower() == name.lower())


def _write_body(builder: Builder, part: MIMEPart, attachments: list[MIMEPart]) -> None:
    """Write what a mail program shows as the body, and set the other parts aside."""
    kind = part.get_content_type()
    if _ENCRYPTED.fullmatch(kind):
        builder.warnings.append("The body was not read: it is encrypted, or wrapped in a signature.")
    elif kind == "multipart/alternative" and part.is_multipart():
        # HTML keeps a table's columns, which the plain version runs together.
        versions = sorted(part.iter_parts(), key=lambda version: not _has_html(version))
        written = len(builder.texts)
        for version in versions:
            if len(builder.texts) == written or version.get_filename():
                _write_body(builder, version, attachments)
    elif kind.startswith("multipart/") and part.is_multipart():
        for inner in part.iter_parts():
            _write_body(builder, inner, attachments)
    elif part.is_attachment() or part.get_filename() or not kind.startswith(("text/", "multipart/")):
        if not _SIGNATURE.fullmatch(kind):
            attachments.append(part)
    else:
        try:
            text = _text(part)
        except InvalidInputError as error:
            builder.warnings.append(f"A part of the body was not read: {error}.")
        else:
            (write_html if kind == "text/html" else write_text)(builder, text)


def _has_html(part: MIMEPart) -> bool:
    return any(inner.get_content_type() == "text/html" for inner in part.walk())


def _text(part: MIMEPart) -> str:
    data = _content(part)
    with suppress(LookupError, UnicodeError):  # Mail often declares no charset, or a wrong one.
        charset = part.get_content_charset("ascii")
        # Mail programs write Windows' quotation marks and euro sign under the name of Latin-1.
        return data.decode("cp1252" if charset == "iso-8859-1" else charset)
    return decode(data)


def _content(part: MIMEPart) -> bytes:
    if part.is_multipart():  # An attached message, whose headers must not be folded anew.
        policy = email.policy.default.clone(refold_source="none")
        return b"".join(inner.as_bytes(policy=policy) for inner in cast(list[MIMEPart], part.get_payload()))
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _file_name(part: MIMEPart) -> str:
    name, kind = part.get_filename() or "unnamed", part.get_content_type()
    if kind == "message/rfc822":
        return name if name.lower().endswith(".eml") else f"{name}.eml"
    return name if PurePath(name).suffix else name + (mimetypes.guess_extension(kind) or "")
