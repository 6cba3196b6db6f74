"""What a worker needs to join: TLS keys and the scheduler's address, in a folder only the user can read."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from distributed import Security


class Keys:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.certificate_path = path / "certificate.pem"
        self.key_path = path / "key.pem"
        self.address_path = path / "address"

    def create(self) -> Security:
        """Writes new keys, so that a copy of an earlier driver's opens nothing."""
        certificate, key = _self_signed()
        self.path.mkdir(mode=0o700)
        _write_private(self.certificate_path, certificate)
        _write_private(self.key_path, key)
        return self.security()

    def publish(self, address: str) -> None:
        _write_private(self.address_path, address)

    def security(self) -> Security:
        files = {"cert": str(self.certificate_path), "key": str(self.key_path)}
        roles = ("client", "scheduler", "worker")
        return Security(
            require_encryption=True,
            tls_ca_file=files["cert"],
            **{f"tls_{role}_{kind}": path for role in roles for kind, path in files.items()},
        )


def _self_signed() -> tuple[str, str]:
    """A new certificate and its key. Dask's own are RSA, which is far slower to make."""
    from cryptography import x509  # workers do not need it
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=threshgrid")
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # a node's clock may be behind
        .not_valid_after(now + timedelta(days=365))
        .sign(key, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM).decode(), private.decode()


def _write_private(path: Path, text: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
