"""Which of the user's own columns raised a row's score most."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from threshgrid.deploy.card import LinearWeights, takes_frame, too_old
from threshgrid.deploy.predict import Predictor, ScoredPiece
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.encode import places_of
from threshgrid.tasks.data.history import track_in_words
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.fitting.encoder import Encoder, Matrix
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.splits import Rows
from threshgrid.tasks.fitting.terms import Deviation, Formula, Scaled, Term, Terms, Value, name_of

CHUNK_ROWS = 1024
NEGLIGIBLE = 1e-9  # a contribution that rounding alone can give

# From encoded rows to each encoded column's part of each row's score
Exact = Callable[[Matrix], Any]


class Reasons:
    """Explains a model's scores: exactly where its learner allows, and otherwise by trying other values."""

    def __init__(self, predictor: Predictor, count: int) -> None:
        self._card, self._model, self._count = predictor.card, predictor.model, count
        self._causes = list(_causes(self._card.columns))
        self._places = [places for _, places in self._causes]
        self._cause_at = np.repeat(range(len(self._places)), [one.stop - one.start for one in self._places])
        self._text_columns = {column.name for column in self._card.columns.columns if column.kind == "text"}
        self._exact = _exact_method(predictor)
        # The libraries do not promise that their exact methods are safe in threads.
        self._each = map if self._exact else predictor.each
        self._formulas = _Formulas.of(predictor)
        if not (self._exact or self._card.profile):
            raise too_old("reasons")

    def of(self, piece: ScoredPiece, rows: Rows) -> dict[str, NDArray[np.object_]]:
        """The columns `reason_1` and so on for those rows, null where no further column raised the score."""
        chosen = np.full((len(rows), self._count), -1)
        scored = np.flatnonzero(~np.isnan(piece.scores.score[rows]))
        joint: dict[tuple[int, int], str] = {}  # by row and cause, the formula that speaks for it
        chunks = [scored[start : start + CHUNK_ROWS] for start in range(0, len(scored), CHUNK_ROWS)]
        found = self._each(lambda chunk: self.contributions(piece.features[rows[chunk]]), chunks)
        for chunk, parts in zip(chunks, found, strict=True):
            features = piece.features[rows[chunk]]
            for row, formula, value in self._formulas.leading(features) if self._formulas else ():
                sides = [self._cause_at[place] for place in (formula.left, formula.right)]
                joint[chunk[row], sides[0]] = f"{name_of(formula, self._card.columns.features)} = {value:.4g}"
                parts[row, sides] = parts[row, sides].max(), 0
            order = np.argsort(-parts, axis=1, kind="stable")[:, : self._count]
            raised = np.take_along_axis(parts, order, axis=1) > NEGLIGIBLE
            chosen[chunk, : order.shape[1]] = np.where(raised, order, -1)

        texts = np.full(chosen.shape, None)
        for place in np.unique(chosen[chosen >= 0]):
            is_chosen = chosen == place
            texts[is_chosen] = self._texts(piece, place, rows[is_chosen.nonzero()[0]])
        for (row, cause), text in joint.items():
            texts[row, chosen[row] == cause] = text
        return {f"reason_{rank}": column for rank, column in enumerate(texts.T, 1)}

    def contributions(self, features: Floats) -> Floats:
        """What each of the user's columns adds to each row's score, with its levels and parts summed."""
        if self._exact is None or not isinstance(encoder := self._card.encoder, Encoder):
            return self._against_typical_values(features)
        parts = self._exact(encoder.transform(features, np.arange(len(features)), self._card.dtype, "C"))
        starts = np.cumsum([0, *(feature.width for feature in encoder.features)])
        firsts = [starts[places.start] for places in self._places]
        return np.add.reduceat(np.asarray(parts, np.float64), firsts, axis=1)

    def _texts(self, piece: ScoredPiece, place: int, rows: Rows) -> list[str]:
        """The cause with each row's cell, as the file wrote it. A text is only named."""
        (name, places), new = self._causes[place], piece.new
        values = piece.features[rows, places]
        if (history := self._card.columns.history) and name in (
            tracks := {one.name: one for one in history.tracks}
        ):
            assert piece.times is not None
            return list(map(partial(track_in_words, history, tracks[name]), values, piece.times[rows]))
        if self._card.columns.features[places.start].is_interval:
            told = [f"{name} = {days:.4g} days" for days in values[:, 0]]
        elif name in self._text_columns or name not in new.names:
            told = [f"the wording of {name}"] * len(rows)
        else:
            cells = new.table.written(new.names[name]).take(rows).fill_null("").to_pylist()
            told = [f"{name} = {cell.strip()}" for cell in cells]
        gaps = np.asarray(np.isnan(values).all(axis=1))
        return [f"{name} is missing" if gap else text for gap, text in zip(gaps, told, strict=True)]

    def _against_typical_values(self, features: Floats) -> Floats:
        """How far each row's log-odds fall, on average, when one column takes its typical values in turn."""
        profile, calibration = self._card.profile, self._card.calibration
        assert profile and calibration
        typical = np.array([spread.typical for spread in profile.spreads], dtype=np.float64).T

        def evidence(rows: Floats) -> Floats:
            return calibration.evidence(self._model.score(rows, np.arange(len(rows))))

        own, parts = evidence(features), []
        for places in self._places:
            values, counts = np.unique(typical[:, places], axis=0, return_counts=True)
            tried = np.tile(features, (len(values), 1))
            tried[:, places] = np.repeat(values, len(features), axis=0)
            parts.append(np.average(own - evidence(tried).reshape(len(values), -1), axis=0, weights=counts))
        return np.transpose(parts)


def _causes(schema: Schema) -> Iterator[tuple[str, slice]]:
    """What a reason can name, with the places of its features: a column, an interval or a track."""
    for column, places in places_of(schema):
        first_interval = places.stop - len(column.since)
        if first_interval > places.start:
            yield column.name, slice(places.start, first_interval)
        yield from (
            (schema.features[at].name, slice(at, at + 1)) for at in range(first_interval, places.stop)
        )
    if history := schema.history:
        first = len(schema.features) - len(history.features)
        yield from ((track.name, places) for track, places in history.places(first))


@dataclass(frozen=True)
class _Formulas:
    """Finds the rows in which a ratio, difference or product counts for more than its two numbers do."""

    model: FittedModel
    terms: tuple[Term, ...]
    formulas: list[Formula]
    exact: Exact

    @classmethod
    def of(cls, predictor: Predictor) -> Self | None:
        """Those of the model or, in a blend, of its first member that has any that a user can work out."""
        schema = predictor.card.columns
        numbers = {column.name for column in schema.columns if column.kind == "numeric"}
        places = {at for at, one in enumerate(schema.features) if one.column in numbers or one.is_interval}
        for model in predictor.estimator.members if predictor.card.members else [predictor.model]:
            if isinstance(model.encoder, Terms) and (exact := _of_library(model.estimator)):
                formulas = [one for one in model.encoder.joint if {one.left, one.right} <= places]
                if formulas:
                    return cls(model, tuple(map(_core, model.encoder.terms)), formulas, exact)
        return None

    def leading(self, features: Floats) -> Iterator[tuple[int, Formula, float]]:
        """Each row that has such a formula, with the strongest and its value."""
        rows, credits = np.arange(len(features)), defaultdict[Term, Any](float)
        matrix = self.model.encoder.transform(features, rows, self.model.learner.dtype, "C")
        for term, part in zip(self.terms, np.transpose(self.exact(matrix)), strict=True):
            credits[term] += part
        values = [formula.of(features) for formula in self.formulas]
        for row, best in enumerate(np.argmax([credits[one] for one in self.formulas], axis=0)):
            formula = self.formulas[best]
            alone = (credits[Value(place)][row] for place in (formula.left, formula.right))
            if credits[formula][row] > max(0, *alone) and not np.isnan(values[best][row]):
                yield row, formula, values[best][row]


def _core(term: Term) -> Term:
    """The number that a term scales or compares. Of any other term, only its kind matters here."""
    if isinstance(term, Scaled | Deviation):
        return _core(term.term if isinstance(term, Scaled) else term.number)
    return term if isinstance(term, Value | Formula) else Value(-1)


def _exact_method(predictor: Predictor) -> Exact | None:
    card, estimator = predictor.card, predictor.estimator
    if takes_frame(card.encoder):
        return None
    if card.linear:
        return partial(_linear, card.linear)
    return _of_library(estimator)


def _of_library(estimator: Any) -> Exact | None:
    library, name = type(estimator).__module__.partition(".")[0], type(estimator).__name__
    method = _EXACT.get((library, name))
    return method and partial(method, estimator)


def _linear(model: LinearWeights, matrix: Matrix) -> Any:
    return (matrix - model.means) * model.coefficients


def _xgboost(estimator: Any, matrix: Matrix) -> Any:
    from xgboost import DMatrix

    rows = DMatrix(matrix, missing=getattr(estimator, "missing", np.nan))
    return estimator.get_booster().predict(rows, pred_contribs=True)[:, :-1]


def _catboost(estimator: Any, matrix: Matrix) -> Any:
    from catboost import Pool

    return estimator.get_feature_importance(Pool(matrix), type="ShapValues")[:, :-1]


def _lightgbm(estimator: Any, matrix: Matrix) -> Any:
    return getattr(estimator, "booster_", estimator).predict(matrix, pred_contrib=True)[:, :-1]


def _forest(estimator: Any, matrix: Matrix) -> Any:
    """Each split on a row's path credits its column with the change that it makes to the positives' share."""
    from scipy.sparse import csr_array

    parts = np.zeros(matrix.shape)
    for tree in (one.tree_ for one in estimator.estimators_):
        splits = np.flatnonzero(tree.children_left >= 0)
        children, parents = np.r_[tree.children_left[splits], tree.children_right[splits]], np.tile(splits, 2)
        share = tree.value[:, 0, 1] / tree.value[:, 0].sum(axis=1)
        changes = share[children] - share[parents], (children, tree.feature[parents])
        credits = csr_array(changes, shape=(tree.node_count, matrix.shape[1]))
        parts += (tree.decision_path(matrix.astype(np.float32, copy=False)) @ credits).toarray()
    return parts / len(estimator.estimators_)


_EXACT: dict[tuple[str, str], Callable[[Any, Matrix], Any]] = {
    ("xgboost", "XGBClassifier"): _xgboost,
    ("catboost", "CatBoostClassifier"): _catboost,
    ("lightgbm", "LGBMClassifier"): _lightgbm,
    ("threshgrid", "LightGBM"): _lightgbm,
    ("sklearn", "RandomForestClassifier"): _forest,
    ("sklearn", "ExtraTreesClassifier"): _forest,
}
