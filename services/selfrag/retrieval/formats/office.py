"""The zip archive of XML parts that a DOCX, XLSX or PPTX file is."""

import io
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import IO
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from lxml import etree

from selfrag.errors import InvalidInputError
from selfrag.retrieval.formats.limits import MAX_OFFICE_EXPANDED_BYTES, MAX_OFFICE_XML_BYTES, MIB

Element = etree._Element

# Office wraps an encrypted document in the same container as its old formats.
_OLE_MARK = b"\xd0\xcf\x11\xe0"
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")


class Package:
    """An archive that is known to expand within the limits. `kind` is a name such as "DOCX"."""

    def __init__(self, data: bytes, kind: str) -> None:
        if data.startswith(_OLE_MARK):
            if _ENCRYPTED_STREAM in data:
                raise InvalidInputError(f"the {kind} is password-protected; save a copy without the password")
            old = kind[:3].lower()
            raise InvalidInputError(
                f"a password-protected or old-format (.{old}) file; save it as a plain {kind}"
            )
        try:
            self._archive = ZipFile(io.BytesIO(data))
        except BadZipFile as error:
            raise InvalidInputError(
                f"corrupt {kind} file: it is cut short or is not an Office file"
            ) from error
        members = self._archive.infolist()
        # Office uses no other method, and zipfile cannot stop the others at a member's declared size.
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
            raise InvalidInputError(f"corrupt {kind} file: it is not compressed as an Office file is")
        xml = [member for member in members if member.filename.lower().endswith((".xml", ".rels"))]
        for what, parts, limit in (
            ("", members, MAX_OFFICE_EXPANDED_BYTES),
            (" of XML", xml, MAX_OFFICE_XML_BYTES),
        ):
            if sum(part.file_size for part in parts) > limit:
                raise InvalidInputError(
                    f"the {kind} expands past the limit of {limit // MIB} MiB{what}; split it"
                )
        self.names = dict.fromkeys(member.filename for member in xml).keys()

    def open(self, name: str) -> IO[bytes]:
        return self._archive.open(name)

    def xml(self, name: str) -> Element:
        with self.open(name) as part:
            return etree.parse(part, etree.XMLParser(resolve_entities=False)).getroot()

    def stream(self, name: str, *tags: str) -> Iterator[Element]:
        """Yield elements as they end, so that the caller can clear those of a large part."""
        with self.open(name) as part:
            for _, element in etree.iterparse(part, tag=tags, resolve_entities=False):
                yield element

    def related(self, name: str, *kinds: str) -> dict[str, str]:
        """The XML parts of these kinds that a part refers to, by id. The package's own name is ""."""
        folder, file = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        return {
            link.get("Id", ""): posixpath.normpath(
                posixpath.join("/", folder, unquote(link.get("Target", "")))
            )[1:]
            for link in (self.xml(listing) if listing in self.names else ())
            if link.get("Type", "").rpartition("/")[2] in kinds and link.get("TargetMode") != "External"
        }

    def main_part(self, default: str) -> str:
        return next(iter(self.related("", "officeDocument").values()), default)

    def title(self) -> str:
        name = "docProps/core.xml"
        return (self.xml(name).findtext("{*}title") or "") if name in self.names else ""

    def copy(self, replaced: Mapping[str, bytes]) -> io.BytesIO:
        """The XML parts alone, for a library to read, in the usual namespaces and not the "strict" ones."""
        buffer = io.BytesIO()
        with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as target:
            for name in self.names:
                with self.open(name) as part:
                    # `ZipFile.read` would unpack it all, and only then cut it to its declared size.
                    content = replaced.get(name) or part.read(self._archive.getinfo(name).file_size)
                target.writestr(
                    name, _STRICT_NAMESPACE.sub(rb"http://schemas.openxmlformats.org/\1/2006/", content)
                )
        return buffer


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def setting(element: Element, path: str, default: str = "") -> str:
    """The `val` attribute of the element at a path, in whichever namespace."""
    found = element.find(path)
    values = [] if found is None else [value for key, value in found.items() if str(key).endswith("val")]
    return str(values[0]) if values else default


def reference(element: Element, attribute: str = "id") -> str:
    """The id by which an element refers to another part."""
    return next((str(value) for key, value in element.items() if str(key).endswith("}" + attribute)), "")
