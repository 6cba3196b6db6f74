"""Who can reach a scheduler: the keys that a worker needs to join, and the dashboard's pages.

The pages have no login, so any user of the machine can open them. They show only task names and load. Dask's
other pages show logs, exceptions and call stacks, which may quote the data, or they set the workers to work.
"""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from distributed import Scheduler, Security
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.web import Application, RedirectHandler

PAGES = ("status", "workers", "tasks", "system", "graph", "groups")
WITHOUT_DASKS_PAGES = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # a scheduler's options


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


def serve_dashboard(scheduler: Scheduler) -> None:
    """Gives `PAGES` to a scheduler that was started `WITHOUT_DASKS_PAGES`."""
    scheduler.http_application.add_application(_Loader(scheduler))


class _Loader(Application):
    """Loads the pages when one is first asked for. Most runs never need their libraries."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__([("/", RedirectHandler, {"url": PAGES[0]})])
        self._waiting = [scheduler]

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        from distributed.dashboard.core import BokehApplication
        from distributed.dashboard.scheduler import applications

        while self._waiting:
            scheduler = self._waiting.pop()
            chosen = {f"/{page}": applications[f"/{page}"] for page in PAGES}
            pages = BokehApplication(chosen, scheduler, template_variables={"pages": PAGES})
            scheduler.http_application.add_application(pages)
            pages.initialize(IOLoop.current())
            pages.start()
        return super().find_handler(request, **kwargs)  # if it has no such page, Bokeh is asked next
