"""Short, stable fingerprints: for identities, and for seeds that follow from coordinates."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def derive_seed(*coordinates: object) -> int:
    """A seed below 2**31, which every learner accepts."""
    return int(digest(*coordinates), 16) % 2**31


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
