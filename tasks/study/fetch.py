"""The paper's data: downloaded once, checked, and kept in the user's cache."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from threshgrid.tasks.errors import InputError

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Download:
    file_name: str
    sha256: str
    urls: tuple[str, ...]
    credit: str

    @property
    def path(self) -> Path:
        return Path(os.environ.get("THRESHGRID_DATA") or pooch.os_cache("threshgrid")) / self.file_name


DOWNLOADS = {
    "creditcard": Download(
        file_name="creditcard.csv",
        sha256="76274b691b16a6c49d3f159c883398e03ccd6d1ee12d9d8ee38f4b4b98551a89",
        urls=(
            "https://zenodo.org/api/records/7395559/files/creditcard.csv/content",
            "https://storage.googleapis.com/download.tensorflow.org/data/creditcard.csv",
        ),
        credit="Worldline and the ULB Machine Learning Group; ODbL 1.0, contents DbCL 1.0",
    )
}


def fetch(download: Download) -> Path:
    """The checked file. Nothing is downloaded if it is already there."""
    pooch.get_logger().setLevel("WARNING")
    failures = []
    for url in download.urls:
        try:
            pooch.retrieve(
                url,
                known_hash=f"sha256:{download.sha256}",
                fname=download.file_name,
                path=download.path.parent,
                downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS),
            )
        except OSError as error:
            failures.append(f"  {url}: {type(error).__name__}")
        except ValueError:
            failures.append(f"  {url}: the file has the wrong checksum")
        else:
            return download.path
    raise InputError(
        "\n".join(
            [
                f"Could not download {download.file_name}:",
                *failures,
                f"Download it on a machine with internet access and put it at {download.path},",
                "or pass --data FILE. On a cluster, run `threshgrid fetch creditcard` on the login node.",
                "If you already did that, this machine cannot see the copy. Set THRESHGRID_DATA to a folder",
                "that all nodes share, and then fetch and submit again.",
            ]
        )
    )
