"""The versions of installed libraries."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version


def installed_version(library: str) -> str | None:
    """None if it is missing. A build for CPUs alone, such as `xgboost-cpu`, counts as the library itself."""
    for name in (library, f"{library}-cpu"):
        with suppress(PackageNotFoundError):
            return version(name)
    return None
