"""A certificate authority in a folder."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self._key = ec.generate_private_key(ec.SECP256R1())
        signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.file = self._sign(name, self._key, x509.BasicConstraints(True, 0), signs)

    def issue(self, name, host="127.0.0.1"):
        """Return the files of a certificate and its key."""
        key, file = ec.generate_private_key(ec.SECP256R1()), self.folder / f"{name}.key"
        file.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        named = x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
        return self._sign(name, key, x509.SubjectAlternativeName([named])), file

    def _sign(self, name, key, *extensions):
        issuer, subject = (
            x509.Name.from_rfc4514_string(f"CN={common_name}") for common_name in (self.name, name)
        )
        start, end = (datetime.now(UTC) + timedelta(days) for days in (-1, 1))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), start, end
        )
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        parent = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (*extensions, own, parent):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        file = self.folder / f"{name}.pem"
        file.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(PEM))
        return file
