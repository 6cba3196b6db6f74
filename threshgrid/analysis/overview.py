"""What holds for a whole study: its comparisons, and what to know of its data sets before reading them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from threshgrid.analysis.answer import GO_ON, Answer, Step
from threshgrid.analysis.catch import counts_key
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.verdict import Conclusion, conclusions
from threshgrid.analysis.wording import Sheet, arm_name, capitalized, interval, number, some
from threshgrid.tasks.tables.differences import MIN_DATASETS
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount, listed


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

    @property
    def cautions(self) -> list[str]:
        """What must be read before the figures."""
        manifest = self.tables.manifest
        doubts = {"Left out, for faults or open questions in their data": list(manifest.left_out)}
        if self.leads:  # a single data set's own verdict says these
            outdated = [name for name, record in manifest.data.items() if record.findings.outdated_split()]
            doubts |= {
                "A column may give the label away in": list(filter(manifest.open_leaks, manifest.data)),
                "The event seems to have stopped in": [
                    name for name, record in manifest.data.items() if record.findings.split.stop_notice()
                ],
                "No model beats chance in": [
                    one.conclusion.dataset
                    for one in self.answers
                    if one.outcome.kind == "no better than chance"
                ],
                "A new run folder would choose other splits for": outdated,
            }
        return [f"{doubt}: {some(names)}." for doubt, names in doubts.items() if names]

    @property
    def objections(self) -> list[str]:
        """Why the models' order means nothing on some data sets, for what ranks them all the same."""
        names = {
            "A column may give the label away in": "likely leak",
            "No model beats chance in": "no better than chance",
        }
        found = {
            text: [one.conclusion.dataset for one in self.answers if one.outcome.kind == kind]
            for text, kind in names.items()
        }
        return [f"{text}: {some(datasets)}." for text, datasets in found.items() if datasets]

    @cached_property
    def leading(self) -> list[Conclusion]:
        """Each data set's conclusion for the study's first technique."""
        return [found[0] for found in conclusions(self.tables).values()]

    @property
    def next_step(self) -> Step:
        """What the reader of the whole study should do."""
        if any(lead.is_provisional for lead in self.leading):
            return GO_ON
        if self.stands_alone:
            return Step("Write the tables, figures and methods for a manuscript.", "report")
        steps = [answer.outcome.step for answer in self.answers]
        return next((step for step in steps if step.verb), steps[0])

    @cached_property
    def answers(self) -> list[Answer]:
        return list(map(Answer, self.leading))

    @property
    def answer_sheet(self) -> Sheet:
        """The model to use on each data set, and what to expect of it."""
        rows = [[one.conclusion.dataset, *_summed_up(one)] for one in self.answers]
        caption = (
            "What to expect on new rows. Caught are the positives (the rows to find) that the model flags, "
            "and false alarms are the other rows that it flags. "
        ) + counts_key([self.leading[0].technique])
        measure = capitalized(self.leading[0].measure)
        headings = ["Data set", "Model", "Threshold", measure, "95% interval", "Caught", "False alarms"]
        return Sheet(caption, headings, rows, 2, "answers")

    @property
    def testing(self) -> list[tuple[str, str]]:
        """Each way in which rows were split, and the data sets that it goes for."""
        return _with_datasets((one.testing, one.conclusion.dataset) for one in self.answers)

    @property
    def doubts(self) -> list[tuple[str, str]]:
        """Each doubt, and the data sets that it goes for."""
        return _with_datasets((doubt, one.conclusion.dataset) for one in self.answers for doubt in one.doubts)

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


def _summed_up(answer: Answer) -> list[str]:
    lead, outcome = answer.conclusion, answer.outcome
    if not outcome.has_model:
        return [f"none ({outcome.kind})", *[""] * 5]
    model = arm_name(lead.arm) + f" ({outcome.kind})" * (outcome.kind != "use")
    return [
        model,
        lead.stated_threshold,
        number(lead.expected.value),
        interval(lead.expected),
        *lead.catch.cells,
    ]


def _with_datasets(said: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Each distinct text once, with the names that it was said of. Those said of many come last."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for text, dataset in said:
        names[text].append(dataset)
    return [(text, listed(names[text])) for text in sorted(names, key=lambda text: len(names[text]))]
