"""The command to run next."""

import shlex
from pathlib import Path
from typing import NamedTuple

from threshgrid.analysis.verdict import Conclusion, conclusions

UNCONSTRAINED = "f_measure"


class Step(NamedTuple):
    """What to do, and the command on the run folder that does it, if there is one."""

    purpose: str
    verb: str = ""
    options: tuple[str, ...] = ()

    @property
    def ending(self) -> str:
        """What follows the folder on the command line, quoted for a shell."""
        return "".join(f" {shlex.quote(option)}" for option in self.options)

    def command(self, folder: Path) -> str:
        return f"threshgrid {self.verb} {shlex.quote(str(folder))}{self.ending}"


GO_ON = Step("Go on with the run. It keeps what is finished, and tries again what failed.", "run")


def repeating(folder: Path) -> Step:
    """The command that runs a folder's study again from the start."""
    purpose = (
        "This runs the same study in a new folder. It reads the data file as it is now, or uses this "
        "folder's copy if there is no file."
    )
    return Step(purpose, "run", ("--out", f"./{folder.absolute().name}-again"))


def next_step(lead: Conclusion) -> Step:
    """What the reader of this verdict should do."""
    if lead.is_provisional:
        return GO_ON
    if not lead.ranked:
        return Step("See why there are no results.", "status")
    if leaks := lead.tables.manifest.open_leaks(lead.dataset):
        return _without(lead, [leak.column for leak in leaks])
    if lead.record.findings.split.stop_notice():
        return Step(
            "Find out why the positives stopped before you use a model. The figures describe the time before."
        )
    if lead.has_winner and not lead.promise.beats_chance:
        return Step(
            "Do not use this model. Look for columns that say more about the label, or for more rows."
        )
    if lead.has_winner and lead.cheaper_without:
        return Step("Check the two costs. If they are right, you need no model.")
    if lead.has_winner and not lead.misses_constraint:
        return _saving(lead)
    if any(
        one.has_winner and one.technique == UNCONSTRAINED for one in conclusions(lead.tables)[lead.dataset]
    ):
        return Step(
            f"Add a --technique that asks for less. The results for `{UNCONSTRAINED}` show what is in reach."
        )
    return Step("See what the models can reach with no constraint.", "run", ("--technique", UNCONSTRAINED))


def _without(lead: Conclusion, leaks: list[str]) -> Step:
    """A new run without those columns. The command is given only where --drop can say it."""
    datasets = lead.tables.manifest.study.datasets
    dropped, path = [*datasets[lead.dataset].drop, *leaks], datasets[lead.dataset].path
    purpose = f"Run the study again without what may give the label away in {lead.dataset}."
    if len(datasets) > 1 or not (path and path.exists()) or any("," in name for name in dropped):
        return Step(purpose)
    out = f"./{lead.tables.folder.path.absolute().name}-no-leak"
    return Step(purpose, "run", ("--drop", ",".join(dropped), "--out", out))


def _saving(lead: Conclusion) -> Step:
    """The command that saves this conclusion's model. It names only what `fit` would not take by itself."""
    found = conclusions(lead.tables)[lead.dataset]
    is_first = lead.technique == found[0].technique
    is_trusted = lead.tune_on == next(one.tune_on for one in found if one.technique == lead.technique)
    named = (
        *("--dataset", lead.dataset) * (len(lead.tables.manifest.study.datasets) > 1),
        *("--technique", lead.technique) * (not is_first),
        *("--tune-on", lead.tune_on) * (not is_trusted),
    )
    model = "the model" if is_first else f"the model for `{lead.technique}`"
    predict = "threshgrid predict model FILE" + " --history LOG" * bool(lead.record.columns.history)
    purpose = f"Save {model} with its exact threshold. Then `{predict}` flags new rows."
    return Step(purpose, "fit", (*named, "--out", "model"))
