"""How the top-level folders become parts of the package `threshgrid`.

A wheel holds copies of them. A checkout finds them through the package's `__path__`, which editors and type
checkers cannot follow. For those, each module gets a stub at its import path that leads to the real file.
An editable install writes the stubs, and so does running this file.
"""

import shutil
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
PACKAGES = ("cluster", "tasks", "threshold")


class Layout(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            write_stubs()
        else:
            build_data["force_include"] |= {
                part: f"threshgrid/{part}" for part in (*PACKAGES, "slurm/launch.sh")
            }


def write_stubs() -> None:
    for package in PACKAGES:
        shutil.rmtree(ROOT / "threshgrid" / package, ignore_errors=True)
        for source in (path.relative_to(ROOT) for path in (ROOT / package).rglob("*.py")):
            module = ".".join(source.with_suffix("").parts).removesuffix(".__init__")
            stub = ROOT / "threshgrid" / source.with_suffix(".pyi")
            stub.parent.mkdir(parents=True, exist_ok=True)
            stub.write_text(f"from {module} import *\n")


if __name__ == "__main__":
    write_stubs()
