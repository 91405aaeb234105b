"""E-mail and its attachments."""

from email.message import EmailMessage

import pytest

from selfrag.retrieval.formats import parse_file
from selfrag.retrieval.formats.limits import MAX_MAIL_DEPTH


def message(subject: str, body: str = "See below.") -> EmailMessage:
    mail = EmailMessage()
    mail["Subject"] = subject
    mail.set_content(body)
    return mail


def test_headers_and_body_are_decoded() -> None:
    mail = message("Gebühr", "It is\n5 €.\n\n- Ann")
    mail["From"] = "Zoë <zoe@example.com>"
    parsed = parse_file("a.eml", bytes(mail))
    assert parsed.title == "Gebühr"
    assert parsed.text == "Subject: Gebühr\n\nFrom: Zoë <zoe@example.com>\n\nIt is 5 €.\n\n- Ann"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_message_with_no_declared_charset_is_read(encoding: str) -> None:
    assert parse_file("a.eml", "Subject: Fee\n\nGebühr 5 €".encode(encoding)).text.endswith("Gebühr 5 €")


def test_html_version_is_read_in_place_of_the_plain_one() -> None:
    mail = message("Fees", "Plan Fee Gold 5")
    mail.add_alternative("<table><tr><th>Plan<th>Fee<tr><td>Gold<td>5</table>", subtype="html")
    assert parse_file("a.eml", bytes(mail)).text == "Subject: Fees\n\nPlan: Gold; Fee: 5"


def test_attachments_are_sections_and_unreadable_ones_are_named() -> None:
    mail = message("Fees")
    mail.add_attachment("# Gold\nFive.", filename="fees.md")
    for name in ("old.docx", "photo.png"):
        mail.add_attachment(b"junk", maintype="application", subtype="octet-stream", filename=name)
    mail.add_attachment(message("Earlier", "Four."))
    parsed = parse_file("a.eml", bytes(mail))
    sections = {parsed.text[block.start : block.end]: block.section for block in parsed.blocks}
    assert sections["Five."] == ("Attachment: fees.md", "Gold")
    assert sections["Four."] == ("Attachment: unnamed.eml",)
    assert parsed.warnings == (
        'Attachment "old.docx" was not read: corrupt DOCX file: it is cut short or is not an Office file.',
        'Attachment "photo.png" was not read: its format is not supported.',
    )


def test_forwarding_is_followed_only_so_deep() -> None:
    mail = message("Innermost")
    for _ in range(MAX_MAIL_DEPTH + 1):
        inner, mail = mail, message("Forwarded")
        mail.add_attachment(inner)
    parsed = parse_file("a.eml", bytes(mail))
    assert "Innermost" not in parsed.text
    assert "nested over the limit of 5 messages" in parsed.warnings[0]
