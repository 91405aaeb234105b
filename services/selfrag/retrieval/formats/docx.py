"""Parses Word documents by converting them to HTML."""

import io
import re
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import mammoth
from lxml import etree

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.blocks import Builder, Parsed, one_line
from selfrag.retrieval.formats.docx_numbering import write_numbers
from selfrag.retrieval.formats.html import write_html
from selfrag.retrieval.formats.limits import MAX_DOCX_EXPANDED_BYTES, MAX_DOCX_XML_BYTES, MIB

# Word wraps an encrypted document in the same container as the old .doc format.
_OLE_MARK = b"\xd0\xcf\x11\xe0"
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_BODY = "word/document.xml"
# Numbered items carry Word's own numbers as text, so the HTML must not number them again.
_STYLE_MAP = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level}:fresh" for level in range(1, 7)),
        *(f"p:ordered-list({level}) => {'ul > li > ' * (level - 1)}ul > li:fresh" for level in range(1, 10)),
    ]
)
_MARGIN_PART = re.compile(r"word/(?:header|footer)\d*\.xml")
_PAGE_NUMBER = re.compile(r"(?:page)?[\d\W]*(?:of[\d\W]*)?", re.IGNORECASE)


def parse(data: bytes) -> Parsed:
    with _open(data) as archive:
        _check_expansion(archive)
        converted = mammoth.convert_to_html(
            _with_numbers(archive),
            style_map=_STYLE_MAP,
            include_embedded_style_map=False,
            convert_image=lambda _image: [],
        )
        builder = Builder()
        write_html(builder, converted.value)
        builder.close_sections()
        for line in _margin_lines(archive):
            builder.add(line)
        has_properties = "docProps/core.xml" in archive.namelist()
        title = _read_xml(archive, "docProps/core.xml").findtext("{*}title") if has_properties else None
        return builder.build(title or "")


def _open(data: bytes) -> ZipFile:
    if data.startswith(_OLE_MARK):
        if _ENCRYPTED_STREAM in data:
            raise InvalidInputError("the DOCX is password-protected; save a copy without the password")
        raise InvalidInputError("a password-protected or old-format (.doc) file; save it as a plain DOCX")
    try:
        return ZipFile(io.BytesIO(data))
    except BadZipFile as error:
        raise InvalidInputError("corrupt DOCX file: it is cut short or is not a Word document") from error


def _check_expansion(archive: ZipFile) -> None:
    members = archive.infolist()
    # Word uses no other method, and zipfile cannot stop the others at a member's declared size.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise InvalidInputError("corrupt DOCX file: it is not compressed as a Word document is")
    xml = [member for member in members if _is_xml(member.filename)]
    for what, parts, limit in (("", members, MAX_DOCX_EXPANDED_BYTES), (" of XML", xml, MAX_DOCX_XML_BYTES)):
        if sum(part.file_size for part in parts) > limit:
            raise InvalidInputError(f"the DOCX expands past the limit of {limit // MIB} MiB{what}; split it")


def _with_numbers(archive: ZipFile) -> io.BytesIO:
    """A copy of the archive's XML, in which automatic numbers are plain text."""
    names = archive.namelist()
    copy = io.BytesIO()
    with ZipFile(copy, "w") as target:
        for name in filter(_is_xml, dict.fromkeys(names)):
            if name == _BODY and "word/numbering.xml" in names:
                body = _read_xml(archive, name)
                styles = _read_xml(archive, "word/styles.xml") if "word/styles.xml" in names else None
                write_numbers(body, _read_xml(archive, "word/numbering.xml"), styles)
                target.writestr(name, etree.tostring(body))
            else:
                target.writestr(name, _read(archive, name))
    return copy


def _is_xml(name: str) -> bool:
    return name.lower().endswith((".xml", ".rels"))


def _margin_lines(archive: ZipFile) -> list[str]:
    """Each distinct line of the page headers and footers, which mammoth leaves out."""
    lines = (
        one_line("".join(run.text or " " for run in paragraph.iter("{*}t", "{*}tab", "{*}br")))
        for name in sorted(filter(_MARGIN_PART.fullmatch, archive.namelist()))
        for paragraph in _read_xml(archive, name).iter("{*}p")
    )
    return [line for line in dict.fromkeys(lines) if not _PAGE_NUMBER.fullmatch(line)]


def _read_xml(archive: ZipFile, name: str) -> etree._Element:
    return etree.fromstring(_read(archive, name), etree.XMLParser(resolve_entities=False))


def _read(archive: ZipFile, name: str) -> bytes:
    """Unpack no more than the declared size. `ZipFile.read` would unpack it all, and then cut it to that."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)
