"""Runs the benchmarks and prints each ratio beside its target. They want an idle machine."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    checks,
    columns,
    defaults,
    finished_study,
    iteration,
    logs,
    many_units,
    one_record,
    predict,
    promises,
    replay,
    rivals,
    scale,
    search,
)
from benchmarks.common import ROOT
from threshgrid.tasks.study.load import DOWNLOADS, fetch

BENCHMARKS = {
    "search": lambda data, scratch: search.main(),
    "iteration": iteration.main,
    "new-technique": finished_study.new_technique,
    "units": lambda data, scratch: many_units.main(scratch),
    "scale": lambda data, scratch: scale.main(scratch),
    "replay": replay.main,
    "forecast": finished_study.forecast,
    "start-up": lambda data, scratch: finished_study.start_up(scratch),
    "record": lambda data, scratch: one_record.main(scratch),
    "predict": lambda data, scratch: predict.main(scratch),
    "checks": lambda data, scratch: checks.main(scratch),
    "defaults": defaults.suite,
    "thorough": defaults.thorough,
    "columns": columns.main,
    "logs": logs.main,
    "credit-card": defaults.credit_card,
    "overhead": defaults.overhead,
    "onedal": iteration.fast_forest,
    "promises": lambda data, scratch: promises.main(),
    "rivals": lambda data, scratch: rivals.main(data),
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}")
parser.add_argument("--data", type=Path, help="the credit card data; without it, it is downloaded")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark is named {unknown.pop()}")

data = arguments.data.absolute() if arguments.data else fetch(DOWNLOADS["creditcard"])
(ROOT / "runs").mkdir(exist_ok=True)
for name in arguments.names or BENCHMARKS:
    print(f"{name}:", flush=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "runs", prefix="bench-") as scratch:
        BENCHMARKS[name](data, Path(scratch))
