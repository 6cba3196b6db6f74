"""How a question came out: whether there is a model to use, and what to do next."""

import shlex
from pathlib import Path
from typing import Literal, NamedTuple

from threshgrid import threshold
from threshgrid.analysis.plain import constraint_in_words
from threshgrid.analysis.verdict import Conclusion, conclusions
from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.tasks.screening.findings import describe_leaks
from threshgrid.tasks.words import listed

UNCONSTRAINED = "f_measure"

OutcomeKind = Literal[
    "use", "unfinished", "misses constraint", "event stopped",
    "likely leak", "no better than chance", "saves nothing",
    "no threshold", "no results",
]  # fmt: skip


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


class Outcome(NamedTuple):
    """The kind of answer that a question gets, the sentences that give it, and the step that follows."""

    kind: OutcomeKind
    headline: str
    step: Step

    @property
    def has_model(self) -> bool:
        """Whether a model, its threshold and its promise may be shown."""
        return self.kind in ("use", "unfinished", "misses constraint", "event stopped")

    @property
    def voids_ranking(self) -> bool:
        """Whether the models have results, but their order means nothing."""
        return self.kind in ("likely leak", "no better than chance", "saves nothing")


GO_ON = Step("Go on with the run. It keeps what is finished, and tries again what failed.", "run")


def repeating(folder: Path) -> Step:
    """The command that runs a folder's study again from the start."""
    purpose = (
        "This runs the same study in a new folder. It reads the data file as it is now, or uses this "
        "folder's copy if there is no file."
    )
    return Step(purpose, "run", ("--out", f"./{folder.absolute().name}-again"))


def outcome_of(lead: Conclusion) -> Outcome:
    """The gravest objection to using the best model or, if there is none, the advice to use it."""
    if leaks := lead.tables.manifest.open_leaks(lead.dataset):
        return Outcome("likely leak", describe_leaks(leaks), _without(lead, [leak.column for leak in leaks]))
    outcome = _by_results(lead)
    if notice := lead.record.findings.split.stop_notice():
        step = Step("Find out why the positives stopped before you use a model.")
        past = f" In the time before, the best was {lead.model}. {lead.rule}" if outcome.has_model else ""
        outcome = Outcome("event stopped" if past else outcome.kind, notice + past, step)
    return outcome._replace(step=GO_ON) if lead.is_provisional else outcome


def _by_results(lead: Conclusion) -> Outcome:
    no = "So far, no" if lead.is_provisional else "No"
    if not lead.ranked:
        why = Step("See why there are no results.", "status")
        return Outcome("no results", f"{no} test has a result for `{lead.technique}`.", why)
    wanted = listed([constraint_in_words(rule) for rule in threshold.parse(lead.technique).constraints])
    if not lead.has_winner:
        headline = f"{no} model has a threshold that gives {wanted}. {no_threshold_remedy(lead.technique)}"
        return Outcome("no threshold", headline, _asking_less(lead))
    if not lead.promise.beats_chance:
        headline = f"{no} model beats chance: the data does not show that these columns predict the label."
        step = Step("Look for columns that say more about the label, or for more rows.")
        return Outcome("no better than chance", headline, step)
    if lead.saving and lead.saving.value <= 0 and not wanted:
        headline = f"{no} model saves money: flagging {lead.without_model} costs no more."
        step = Step("Check the two costs. If they are right, you need no model.")
        return Outcome("saves nothing", headline, step)
    advice = f"{lead.model}. {lead.rule}"
    if lead.is_provisional:
        return Outcome("unfinished", f"Best so far: {advice}", GO_ON)
    if lead.misses_constraint:
        headline = (
            f"No model keeps {wanted} on new rows. The best is {advice}"
            if lead.best.short
            else f"The best model cannot be relied on for {wanted}. It is {advice}"
        )
        return Outcome("misses constraint", headline, _asking_less(lead))
    return Outcome("use", f"Use {advice}", _saving(lead))


def _asking_less(lead: Conclusion) -> Step:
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
    purpose = f"Save {model}. Then `{predict}` flags new rows."
    return Step(purpose, "fit", (*named, "--out", "model"))
