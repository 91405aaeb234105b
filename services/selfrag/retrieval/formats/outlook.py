"""Outlook's .msg files, written as mail.py writes any other message."""

import io
from email.utils import format_datetime

from oxmsg import Message

from selfrag.retrieval.formats.blocks import Builder, Parsed
from selfrag.retrieval.formats.html import write_html
from selfrag.retrieval.formats.mail import write_attachment, write_headers, write_text

_DISPLAY_TO, _DISPLAY_CC = 0x0E04, 0x0E03  # Property ids from [MS-OXPROPS].


def parse(data: bytes) -> Parsed:
    message, builder = Message.load(io.BytesIO(data)), Builder()
    headers = {
        "Subject": message.subject,
        "From": message.sender or "",
        "To": message.properties.str_prop_value(_DISPLAY_TO) or "",
        "Cc": message.properties.str_prop_value(_DISPLAY_CC) or "",
        "Date": format_datetime(message.sent_date) if message.sent_date else "",
    }
    write_headers(builder, headers)
    written = len(builder.texts)
    write_html(builder, message.html_body or "")
    if len(builder.texts) == written:
        write_text(builder, message.body or "")
    if len(builder.texts) == written:
        builder.warnings.append("The body was not read: it is empty, encrypted or stored only as rich text.")
    for attachment in message.attachments:
        name = attachment.file_name or "unnamed"
        if attachment.file_bytes is None:
            builder.warnings.append(f'Attachment "{name}" was not read: it is a link or an Outlook item.')
        else:
            write_attachment(builder, name, attachment.file_bytes)
    return builder.build(message.subject)
