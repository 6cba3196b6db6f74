"""Scoring new rows with a fitted model."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from math import sqrt
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from threshgrid import threshold
from threshgrid.deploy.card import Card
from threshgrid.deploy.model_folder import learner_of, model_of
from threshgrid.deploy.past import Past
from threshgrid.tasks.data.categories import UNSEEN
from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.encode import NewRows, RecordReader
from threshgrid.tasks.data.formats.files import frame_table, read_pieces, read_table
from threshgrid.tasks.data.formats.paths import is_pipe
from threshgrid.tasks.data.formats.source import unnamed
from threshgrid.tasks.data.history import ROW, TIME
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.shifts import (
    RowSample,
    Shift,
    column_faults,
    emptier_columns,
    refuse_faults,
    unit_faults,
    usual_range,
)
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.model import CHUNK_ROWS, FittedModel
from threshgrid.tasks.versions import installed_version
from threshgrid.tasks.words import amount

FAR_FACTOR = 1.5  # between the alerts raised and those expected
FAR_ERRORS = 2.5  # standard errors beyond that
MAX_NAMED = 5  # shifted columns
BLANK = "with none of the model's columns filled"
MIN_JOBS = 3  # fewer do not repay the start of threads
MAX_THREADS = 16  # each holds a piece, and one thread reads and writes for them all
JOB_ROWS = 4 * CHUNK_ROWS  # that one thread scores, of a table that came whole

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """What `map` gives, with each error in the same place, from all the granted cores.

    The caller's thread draws the items, at most a few more than there are threads ahead of the results.
    Within `work`, it starts no further threads.
    """
    jobs = _jobs(work, items)
    first = deque(islice(jobs, MIN_JOBS))
    is_worth_it = len(first) == MIN_JOBS and not hasattr(_thread, "is_pooled")
    jobs = chain((first.popleft() for _ in range(len(first))), jobs)
    # The first job runs alone, so that threads do not race for what libraries set up on first use.
    yield from (job() for job in islice(jobs, 1 if is_worth_it else None))
    if not is_worth_it:
        return
    from threshgrid.cluster.limits import granted_cores  # slow to import

    threads = min(granted_cores(), MAX_THREADS)
    pool = ThreadPoolExecutor(threads, "predict", _join_pool, (ThreadpoolController(),))
    try:
        running = deque(map(pool.submit, islice(jobs, threads + 1)))
        while running:
            yield running.popleft().result()
            running.extend(map(pool.submit, islice(jobs, 1)))
    finally:
        pool.shutdown(cancel_futures=True)


def _jobs(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Callable[[], Result]]:
    """A call for each item. If an item fails to come, the last call raises that error."""
    try:
        yield from (partial(work, item) for item in items)
    except Exception as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed.result


def _join_pool(libraries: ThreadpoolController) -> None:
    _thread.is_pooled = True
    # This holds for one thread alone. Without it, XGBoost would take every core in each.
    libraries.select(user_api="openmp").limit(limits=1)


class Predictions(NamedTuple):
    """What a model makes of some rows. A row that cannot be scored has NaN."""

    score: Floats
    probability: Floats | None  # None for a model that was saved with no calibration
    priority: Floats  # what the threshold applies to
    shown: dict[str, NDArray[Any]]  # the technique's own columns
    cut: float
    far_out: Flags  # by row and feature, whether a number lies far beyond those of training

    @property
    def flagged(self) -> Flags:
        return self.priority >= self.cut

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        named = {"score": self.score, "probability": self.probability, **self.shown}
        return {name: values for name, values in named.items() if values is not None}


class ScoredPiece(NamedTuple):
    """Some rows of a batch, read and scored."""

    new: NewRows
    features: Floats
    scores: Predictions
    costs: dict[str, Floats]
    bad: Flags  # the rows with a cell that cannot be read
    blank: Flags  # the rows with none of the model's columns filled
    times: Floats | None  # in ticks, if the model has a history and so has read them


class _Earlier(NamedTuple):
    """What is kept of a piece from the reading of its log until it is scored."""

    features: NDArray[np.float32]  # of history
    times: Floats
    bad: Flags
    gaps: dict[str, Flags]


@dataclass(frozen=True)
class Alerts:
    """How many of the scored rows were flagged, and the share that the card expects."""

    flagged: int
    rows: int
    expected_rate: float

    @property
    def rate(self) -> float:
        return self.flagged / max(self.rows, 1)

    @property
    def is_far(self) -> bool:
        """Whether the two are well apart, beyond chance. A count's root has a standard error of 0.5."""
        expected, root = self.expected_rate * self.rows, sqrt(self.flagged + 3 / 8)
        excess = max(root - sqrt(expected * FAR_FACTOR + 3 / 8), sqrt(expected / FAR_FACTOR) - root)
        return 2 * excess > FAR_ERRORS

    def describe(self) -> str:
        expected = self.expected_rate * self.rows
        return (
            f"The model flagged {self.flagged:,} of {amount(self.rows, 'scored row')} "
            f"({100 * self.rate:.3g}%), and was expected to flag about {expected:,.0f} "
            f"({100 * self.expected_rate:.3g}%)."
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """A card and its estimator, ready to score."""

    card: Card
    estimator: Any

    def read(self, rows: object, settings: Mapping[str, Any], ids: Sequence[str] = ()) -> Iterable[Table]:
        """A frame, or a path's rows in pieces. A rule that sets each row against the others gets them whole.

        `ids` names columns that must stay as they are written.
        """
        schema, how = self.card.columns, self._file_settings(settings)
        if not isinstance(rows, Path):
            return [frame_table(rows, how)]
        expected = [*schema.sources, *{unnamed(0)}.intersection(schema.ids)]
        if self.technique.needs_whole_batch:
            return [read_table(rows, how, expected)]
        numeric = {column.name for column in schema.columns if column.kind == "numeric" and not column.unit}
        return read_pieces(rows, how, expected, numeric.difference(map(schema.match, ids)))

    def log(self, rows: object, settings: Mapping[str, Any], label: str | None = None) -> Floats:
        """A frame or a path as a log, with its labels if it has the column `label`, or else training's."""
        schema, how = self.card.columns, self._file_settings(settings)
        assert schema.history
        expected = [column.name for column in schema.history.columns]
        tables = read_pieces(rows, how, expected) if isinstance(rows, Path) else [frame_table(rows, how)]
        parts = (replace(NewRows.of(schema, table), remedy="Correct the history.") for table in tables)
        return np.vstack(list(in_threads(lambda new: new.log(new.label_column(label)), parts)))

    def _file_settings(self, given: Mapping[str, Any]) -> FileSettings:
        return FileSettings.from_table({"header": self.card.file.header, **given}, "The file settings")

    def past(self, history: object, settings: Mapping[str, Any], label: str | None = None) -> Past | None:
        """The earlier rows in any log that the user gave. It is not read if the model needs none."""
        if history is None or isinstance(history, Past):
            return history
        return Past(self.card, self.log(history, settings, label)) if self.card.columns.history else None

    @cached_property
    def own_past(self) -> Past:
        return Past(self.card)

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`in_threads` for work that calls the estimator. A pickle may not be safe in them, and gets none."""
        return map(work, items) if "pickle" in self.card.formats else in_threads(work, items)

    def score(self, features: Floats, usable: Flags, costs: Mapping[str, Floats]) -> Predictions:
        """The scores of the `usable` rows. `costs` holds the columns in `cost_columns`."""
        card, scores, cut = self.card, np.full(len(features), np.nan), self.card.threshold
        if len(rows := np.flatnonzero(usable)):
            parts = (rows[start : start + JOB_ROWS] for start in range(0, len(rows), JOB_ROWS))
            scores[rows] = np.concatenate(list(self.each(partial(self.model.score, features), parts)))
            cut = self.technique.carry_over(cut, card.tuning_score_range, scores[rows])
        priorities = self.technique.priorities(scores, card.calibration, costs) if len(scores) else scores
        probability = None if card.calibration is None else card.calibration(scores)
        low, high, marker = self._range
        far_out = ((features < low) | (features > high)) & (np.abs(features) != marker) & usable[:, None]
        shown = self.technique.shown(priorities, costs)
        return Predictions(scores, probability, priorities, shown, cut, far_out)

    def cautions(self, far_out: Flags) -> dict[str, Any]:
        """The column `caution`, which names each row's numbers that lie far out. An older model has none."""
        cautions = np.full(len(far_out), None)
        for row in np.flatnonzero(far_out.any(axis=1)):
            cautions[row] = f"Far out of range: {', '.join(self._feature_names[far_out[row]])}"
        return {} if self.card.new_levels is None else {"caution": cautions}

    def score_record(
        self, record: Mapping[str, Any], past: Past | None
    ) -> tuple[Predictions, list[str]] | None:
        """One record's scores and the notices, the quick way. None unless its values are plain."""
        features, costs = self.records.read(record), self.records.costs(record, self.cost_columns)
        if features is None or costs is None:
            return None
        if self.card.columns.history:
            if (log := self.records.log(record)) is None or np.isnan(log[0, :ROW]).any():
                return None
            features = np.hstack([features, (past or self.own_past).features(log, "The record")])
        if np.isnan(features).all():
            return None
        scores = self.score(
            features, np.array([True]), costs | dict.fromkeys(self.technique.keys, np.zeros(1))
        )
        return scores, [
            *self.about_values((features == UNSEEN).sum(axis=0), scores.far_out.sum(axis=0)),
            *self.about_model(scores.cut),
        ]

    @cached_property
    def model(self) -> FittedModel:
        return model_of(self.card, self.estimator)

    @cached_property
    def technique(self) -> threshold.Technique:
        return threshold.parse(self.card.technique)

    @property
    def cost_columns(self) -> tuple[str, ...]:
        """The columns that a decision needs besides the features."""
        return self.technique.columns if self.technique.ranks_by_gain else ()

    def about_values(self, unseen: Iterable[int], far_out: Iterable[int]) -> Iterator[str]:
        """Notices on the rows with an unseen level or a far number, given those counts for each feature."""
        for feature, new, far in zip(self.card.columns.features, unseen, far_out, strict=True):
            if feature.levels is not None and new:
                yield f"{feature.name} has a category that the model never saw in {amount(new, 'row')}."
            if far:
                yield f"{feature.name} is far out of range in {amount(far, 'row')}. Check its unit."

    def about_model(self, cut: float) -> Iterator[str]:
        card = self.card
        if cut != card.threshold:
            yield f"`{card.technique}` moved the threshold to {cut:.6g}, to suit the range of these scores."
        if card.probe is None:  # which would have shown other scores
            yield from self._about_libraries

    @cached_property
    def _about_libraries(self) -> list[str]:
        libraries = {learner_of(one).library for one in self.card.members or [self.card]} - {"threshgrid"}
        return [
            f"The model was fitted with {library} {saved}, but you have {present}. Scores may differ."
            for library in sorted(libraries)
            if (saved := self.card.versions.get(library)) != (present := installed_version(library))
        ]

    @cached_property
    def _feature_names(self) -> NDArray[np.str_]:
        return np.array([one.name for one in self.card.columns.features])

    @cached_property
    def _range(self) -> Floats:
        return usual_range(self.card.columns)

    @cached_property
    def records(self) -> RecordReader:
        return RecordReader(self.card.columns)


class RowBatch:
    """Scores a frame or a path piece by piece, and keeps a bounded account of all its rows.

    Args:
        settings: The file settings, for both the rows and the `history`.
        history: The earlier rows, for a model that looks at them: a frame, a path or a `Past`.
        label: The column of labels, if that is not training's.
        ids: More columns to copy to the output.
        allow: Columns that may be absent, empty, on another scale or recoded.
        skip_bad_rows: Whether a row with a cell that cannot be read gets no score, and stops nothing.
    """

    def __init__(
        self,
        predictor: Predictor,
        rows: object,
        settings: Mapping[str, Any],
        history: object = None,
        label: str | None = None,
        *,
        ids: Sequence[str] = (),
        allow: Sequence[str] = (),
        skip_bad_rows: bool = False,
    ) -> None:
        self.read = partial(predictor.read, rows, settings, ids)
        self._is_pipe = isinstance(rows, Path) and (is_pipe(rows.expanduser()) or str(rows) == "/dev/stdin")
        self.past, self.label, self.ids = predictor.past(history, settings, label), label, ids
        self.predictor, self.card, self.skips_bad_rows = predictor, predictor.card, skip_bad_rows
        schema = self.card.columns
        for name in allow:
            if schema.match(name) is None and not (schema.history and name == schema.label):
                hint = suggest(name, schema.sources)
                raise InputError(f"The model has no column {name!r} (named in --allow). {hint}")
        self.source, self.sample = "", RowSample(len(schema.features))
        self.absent_ids: list[str] = []  # id columns of training that the new rows lack
        self._allowed = {schema.match(name) or name for name in allow}
        self._allowed |= {column.name for column in schema.columns if column.is_idle}
        self._scored = self._flagged = 0
        self.cut, self._unseen = self.card.threshold, np.zeros(len(schema.features), dtype=int)
        self._far_out = np.zeros_like(self._unseen)
        self._notes: dict[str, None] = {}
        self._unit_faults: dict[str, str] = {}
        self._gaps: Counter[str] = Counter()  # by column, in the rows that were scored
        self._unscored: Counter[str] = Counter()  # by the reason
        self._first_unscored: dict[str, int] = {}

    def pieces(self) -> Iterator[ScoredPiece]:
        """The rows, with a score for each that has any of the model's columns.

        A model with a history reads them twice, and so holds all that come through a pipe.
        """
        if self.card.columns.history:
            pieces = self.predictor.each(lambda pair: self._score(*pair), self._with_earlier())
        else:
            pieces = self.predictor.each(self._score, self._matched())
        return map(self._counted, pieces)

    def _matched(self) -> Iterator[NewRows]:
        for table in self.read():
            yield NewRows.of(self.card.columns, table)

    def _with_earlier(self) -> Iterator[tuple[NewRows, _Earlier]]:
        """Each piece with its history, which any other may hold a part of."""
        parts = self._matched()
        held = list(islice(parts, None if self._is_pipe else 2))
        again = held if self._is_pipe or len(held) < 2 else self._matched()
        try:
            logs, bad, gaps = zip(*in_threads(self._log, chain(held, parts)), strict=True)
        except InputError:
            deque(again, maxlen=0)  # a fault of the file itself is named before that of any cell
            raise
        source, log, cuts = held[0].table.source, np.vstack(logs), np.cumsum(list(map(len, logs)))[:-1]
        del logs  # the features need the room
        features = (self.past or self.predictor.own_past).features(log, source, self._allowed)
        if undated := int(np.isnan(log[~np.concatenate(bad), TIME]).sum()):
            self._notes[f"There is no history for {amount(undated, 'row')} without a time."] = None
        kept = map(_Earlier, np.split(features, cuts), np.split(log[:, TIME], cuts), bad, gaps)
        for new, earlier in zip_longest(again, kept):
            if new is None or earlier is None or len(new.table) != len(earlier.bad):
                raise InputError(f"{source} changed while it was read. Try again, or score a copy of it.")
            yield new, earlier

    def _log(self, new: NewRows) -> tuple[Floats, Flags, dict[str, Flags]]:
        bad = np.zeros(len(new.table), dtype=bool)
        log = new.log(new.label_column(self.label), self._allowed, bad if self.skips_bad_rows else None)
        return log, bad, new.gaps

    def _score(self, new: NewRows, earlier: _Earlier | None = None) -> ScoredPiece:
        """It runs in threads, so it leaves the batch as it is."""
        features, bad = new.encode(self._allowed, skip_bad_rows=self.skips_bad_rows)
        if earlier:
            features[:, -earlier.features.shape[1] :], bad = earlier.features, bad | earlier.bad
            new.gaps.update(earlier.gaps | new.gaps)
        blank = np.isnan(features).all(axis=1) & ~bad & (not self.card.data.has_blank_rows)
        marks = bad if self.skips_bad_rows else None
        costs = {name: new.amounts(name, "cost", ~blank, marks) for name in self.predictor.cost_columns}
        costs |= {name: new.keys(name, marks) for name in self.predictor.technique.keys}
        scores = self.predictor.score(features, ~bad & ~blank, costs)
        return ScoredPiece(new, features, scores, costs, bad, blank, earlier.times if earlier else None)

    @property
    def alerts(self) -> Alerts:
        is_fixed = self.predictor.technique.keys  # a daily rule flags as many as it says
        rate = self._flagged / max(self._scored, 1) if is_fixed else self.card.alert_rate
        return Alerts(self._flagged, self._scored, rate)

    def refuse_faults(self) -> None:
        """Refuses the batch if a column plainly holds other things than in training, unless it may."""
        card = self.card
        faults = column_faults(card.columns, self.sample, card.data.rows, card.new_levels or {}, card.profile)
        # A few blank rows are the rows' own fault. If most are blank, it is the columns'.
        blank = self._unscored[BLANK] * (self._unscored[BLANK] > self._scored)
        gaps = {name: self._gaps[name] + blank for name in card.columns.sources}
        emptier = emptier_columns(card.columns, gaps, self._scored + blank, card.data.rows)
        found = dict(faults) | dict(emptier) | self._unit_faults
        refuse_faults(self.source, {name: found[name] for name in found if name not in self._allowed})

    def shifts(self) -> list[Shift]:
        return self.card.profile.shifts(self.card.columns, self.sample.features) if self.card.profile else []

    def notices(self) -> Iterator[str]:
        yield from self._notes
        for why, count in self._unscored.items():
            first = self._first_unscored[why]
            yield f"There is no decision for {amount(count, 'row')} {why}. The first is row {first}."
        yield from self.predictor.about_values(self._unseen, self._far_out)
        yield from self.predictor.about_model(self.cut)

    def surprise(self) -> str:
        """Sentences on why the alerts may be far from what the card expects, or nothing if they are near."""
        if not self.alerts.is_far:
            return ""
        way = "more" if self.alerts.rate > self.alerts.expected_rate else "fewer"
        start = f"That is far {way} than expected."
        if self.card.profile is None:
            return f"{start} This model is too old to show which columns have shifted. Run `fit` again."
        if not (shifts := self.shifts()):
            return f"{start} No single column has clearly shifted."
        named = [f"{column} {change}" for column, change in shifts[:MAX_NAMED]]
        more = [f"and {amount(len(shifts) - MAX_NAMED, 'more column')}"] * (len(shifts) > MAX_NAMED)
        return f"{start} These columns have shifted: {'; '.join(named + more)}."

    def _counted(self, piece: ScoredPiece) -> ScoredPiece:
        new, features, scores, bad, blank = piece.new, piece.features, piece.scores, piece.bad, piece.blank
        self.source, self.cut = new.table.source, scores.cut
        self.absent_ids = [name for name in new.schema.ids if name not in new.names]
        self.sample.add(features[~bad] if bad.any() else features)
        self._scored += int((~bad & ~blank).sum())
        self._gaps.update({name: int((gaps & ~bad & ~blank).sum()) for name, gaps in new.gaps.items()})
        self._flagged += int(scores.flagged.sum())
        self._unseen += (features == UNSEEN).sum(axis=0)
        self._far_out += scores.far_out.sum(axis=0)
        self._notes |= dict.fromkeys(new.table.notes)
        self._unit_faults = dict(unit_faults(new, features)) | self._unit_faults
        for rows, why in ((blank, BLANK), (bad, "with a cell that cannot be read")):
            if rows.any():
                self._unscored[why] += int(rows.sum())
                self._first_unscored.setdefault(why, new.table.rows[rows.argmax()])
        return piece
