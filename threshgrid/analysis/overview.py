"""What holds for a whole study: its comparisons, and what to know of its data sets before reading them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from threshgrid.analysis.answer import GO_ON, Answer, Step, answers
from threshgrid.analysis.catch import counts_key
from threshgrid.analysis.progress import progress_notice
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.wording import Sheet, arm_name, capitalized, interval, measure_title, number, some
from threshgrid.tasks.tables.differences import MIN_DATASETS
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount, listed

FIGURES = ["95% interval", "Caught", "False alarms"]  # the last headings of a sheet of answers


@dataclass(frozen=True)
class Overview:
    tables: Tables

    @cached_property
    def summaries(self) -> list[Summary]:
        """The study's comparisons, those with results first."""
        return sorted(map(Summary, self.tables.comparisons), key=lambda summary: not summary.has_results)

    @property
    def leads(self) -> bool:
        """Whether it comes before the verdicts on single data sets."""
        return len(self.tables.manifest.data) > 1

    @property
    def stands_alone(self) -> bool:
        """Whether the comparison is the answer. Among many data sets, each one's winner is mostly luck."""
        return len(self.tables.manifest.data) >= MIN_DATASETS

    @property
    def headline(self) -> str:
        if self.summaries:
            return self.summaries[0].headline
        datasets = amount(len(self.tables.manifest.data), "data set")
        return f"This study runs one model on {datasets}, so it compares nothing."

    @cached_property
    def leading(self) -> list[Answer]:
        """Each data set's answer for the study's first technique."""
        return [found[0] for found in answers(self.tables).values()]

    @property
    def cautions(self) -> list[str]:
        """What must be read before the figures."""
        manifest = self.tables.manifest
        left_out = _naming({"Left out, for faults or open questions in their data": manifest.left_out})
        if not self.leads:  # a single data set's own answer says the rest
            return left_out
        findings = {name: record.findings for name, record in manifest.data.items()}
        stopped = [name for name, one in findings.items() if one.split.stop_notice()]
        outdated = [name for name, one in findings.items() if one.outdated_split()]
        doubts = {
            "The event seems to have stopped in": stopped,
            "A new run folder would choose other splits for": outdated,
        }
        return [*left_out, *self._objections, *_naming(doubts)]

    @property
    def caveats(self) -> list[str]:
        """What goes with any ranking that is shown apart from the answer: why it may change, or be void."""
        return list(filter(None, [progress_notice(self.tables), *self._objections]))

    @property
    def _objections(self) -> list[str]:
        kinds = {
            "A column may give the label away in": "likely leak",
            "No model beats chance in": "no better than chance",
        }
        return _naming(
            {
                text: [one.dataset for one in self.leading if one.outcome.kind == kind]
                for text, kind in kinds.items()
            }
        )

    @property
    def next_step(self) -> Step:
        """What the reader of the whole study should do."""
        if any(lead.is_provisional for lead in self.leading):
            return GO_ON
        if self.stands_alone:
            return Step("Write the tables, figures and methods for a manuscript.", "report")
        steps = [answer.outcome.step for answer in self.leading]
        return next((step for step in steps if step.verb), steps[0])

    @property
    def answer_sheet(self) -> Sheet:
        """The model to use on each data set, and what to expect of it."""
        caption = (
            "What to expect on new rows. Caught are the positives (the rows to find) that the model flags, "
            f"and false alarms are the other rows that it flags. {counts_key([self.leading[0].technique])}"
        )
        rows = [[one.dataset, *_summed_up(one)] for one in self.leading]
        headings = ["Data set", "Model", "Threshold", capitalized(self.leading[0].measure), *FIGURES]
        return Sheet(caption, headings, rows, 2, "answers")

    @property
    def testing(self) -> list[tuple[str, str]]:
        """Each way in which rows were split, and the data sets that it goes for."""
        return _with_datasets((one.testing, one.dataset) for one in self.leading)

    @property
    def doubts(self) -> list[tuple[str, str]]:
        """Each doubt, and the data sets that it goes for."""
        return _with_datasets((doubt, one.dataset) for one in self.leading for doubt in one.doubts)

    @property
    def datasets(self) -> Sheet:
        rows = [
            [
                name,
                *(f"{size:,}" for size in (record.rows, len(record.columns.features), record.positives)),
                f"{(record.rows - record.positives) / record.positives:,.1f}",
            ]
            for name, record in self.tables.manifest.data.items()
        ]
        caption = (
            "The data sets. Features are counted before one-hot coding, and the imbalance is the number of "
            "negatives for each positive."
        )
        return Sheet(caption, ["Data set", "Rows", "Features", "Positives", "Imbalance"], rows, 1, "datasets")


def technique_sheet(found: Sequence[Answer]) -> Sheet:
    """The model to use for each technique of one data set, and what to expect of it."""
    caption = (
        "A technique is a way to choose the threshold. Expected is what it aims at, or else "
        f"{measure_title(found[0].manifest.study.rank_by)}, corrected for picking the best model."
    )
    rows = [[one.technique, *_summed_up(one)] for one in found]
    return Sheet(caption, ["Technique", "Model", "Threshold", "Expected", *FIGURES], rows, 2)


def _summed_up(answer: Answer) -> list[str]:
    kind = answer.outcome.kind
    if not answer.outcome.has_model:
        return [f"none ({kind})", *[""] * 5]
    expected = number(answer.expected.value), interval(answer.expected)
    model = arm_name(answer.arm) + f" ({kind})" * (kind != "use")
    return [model, answer.stated_threshold, *expected, *answer.catch.cells]


def _naming(datasets: Mapping[str, Collection[str]]) -> list[str]:
    """Each text that goes for some data sets, with their names."""
    return [f"{text}: {some(names)}." for text, names in datasets.items() if names]


def _with_datasets(said: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Each distinct text once, with the names that it was said of. Those said of many come last."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for text, dataset in said:
        names[text].append(dataset)
    return [(text, listed(names[text])) for text in sorted(names, key=lambda text: len(names[text]))]
