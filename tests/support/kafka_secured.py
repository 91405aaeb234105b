"""Apache Kafka as a company runs it: mutual TLS, SASL logins and ACLs."""

import ipaddress
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from tests.support.kafka import Topic, admin_client
from tests.support.kafka_server import running_kafka
from tests.support.ports import free_port

USERS = ("relay", "verifier", "finetune")
PASSWORD, KEY_PASSWORD = "login-secret", "key-secret"


@dataclass
class SecuredBroker:
    folder: Path
    address: str
    admin_address: str
    """A plaintext listener, on which everything is allowed."""

    def options(self, user, topic, **more):
        """The `kafka` section of the settings."""
        return (
            topic.options()
            | {
                "brokers": self.address,
                "tls": True,
                "tls_ca_file": self.folder / "server.pem",
                "tls_cert_file": self.folder / "client.pem",
                "tls_key_file": self.folder / "client.key",
                "tls_key_password": KEY_PASSWORD,
                "sasl_mechanism": "SCRAM-SHA-512",
                "sasl_username": user,
                "sasl_password": PASSWORD,
            }
            | more
        )

    def allow(self, user, operations, resource_type, name):
        resource = ResourcePattern(ResourceType[resource_type.upper()], name)
        acls = [
            ACL(f"User:{user}", "*", ACLOperation[operation.upper()], ACLPermissionType.ALLOW, resource)
            for operation in operations
        ]
        with admin_client(Topic(self.admin_address)) as admin:
            assert not admin.create_acls(acls)["failed"]


@contextmanager
def secured_broker(folder):
    for name in ("server", "client"):
        _write_certificate(folder, name)
    address, listener = f"127.0.0.1:{free_port()}", "listener.name.sasl_ssl"
    logins = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
    modules = "org.apache.kafka.common.security"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        f"{listener}.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {logins};",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        f"{listener}.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.keystore",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.pem",
    }
    scram = [f"--add-scram=SCRAM-SHA-512=[name={user},password={PASSWORD}]" for user in USERS]
    with running_kafka(listener=f"SASL_SSL://{address}", properties=properties, format_options=scram) as [
        node
    ]:
        yield SecuredBroker(folder, address, node.address)


def _write_certificate(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(loopback, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, locked = serialization.Encoding.PEM, serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked))
    unlocked = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / f"{name}.keystore").write_bytes(unlocked + certificate.public_bytes(pem))
