"""Knowing stored content by its hash, and what is raised when a file no longer holds it."""

import errno
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# A parser's own complaint, a seek to a nonsensical offset, and a bad sector.
DAMAGE_ERRNOS = (None, errno.EINVAL, errno.EIO)
REMEDY = "To restore it, repeat the command that started the run."


class DamagedFile(InputError):
    """A file of a run folder does not hold what was written to it."""


def damaged(path: Path) -> DamagedFile:
    return DamagedFile(f"{path} is damaged. {REMEDY}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Raises DamagedFile if the block cannot make sense of the file.

    Parsers raise nearly any error on bad bytes. Only those of the machine say nothing about the file.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or (
            isinstance(error, OSError) and error.errno not in DAMAGE_ERRNOS
        ):
            raise
        raise damaged(path) from None


def array_hash(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.asfortranarray(array).T.data).hexdigest()[:16]


def column_hash(column: "pd.Series") -> str:
    from pandas.util import hash_pandas_object  # `status` imports this module, and should not wait for pandas

    if column.dtype.kind == "f":
        column = column.where(column.notna())  # NaN has many bit patterns, and Parquet keeps one
    return array_hash(hash_pandas_object(column, index=False).to_numpy())
