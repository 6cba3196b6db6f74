"""Where units run: the Dask graph, the driver, local and SLURM clusters, and the command line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cluster.driver import Run, run

__all__ = ["Run", "run"]


def __getattr__(name: str) -> Any:
    # Importing Dask takes a second, which `--help` and `status` should not pay.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cluster import driver

    return getattr(driver, name)
