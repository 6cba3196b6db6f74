"""What a worker needs to join: TLS keys and the scheduler's address, in a folder only the user can read."""

import os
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
        fresh = Security.temporary().get_tls_config_for_role("worker")
        self.path.mkdir(mode=0o700)
        _write_private(self.certificate_path, fresh["cert"])
        _write_private(self.key_path, fresh["key"])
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


def _write_private(path: Path, text: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
