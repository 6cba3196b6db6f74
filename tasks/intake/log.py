"""The history of a large table's rows. Each task takes a share of the entities, with all of their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Codes, Floats
from threshgrid.tasks.data.encode import NewRows
from threshgrid.tasks.data.history import LABEL, TIME, history_features, log_for
from threshgrid.tasks.data.parts import arrays_of, read_mapped
from threshgrid.tasks.data.schema import History
from threshgrid.tasks.digest import digest
from threshgrid.tasks.intake.pieces import Map, Piece
from threshgrid.tasks.intake.rows import RowReader
from threshgrid.tasks.store.files import write_table

SHARE_ROWS = 1_500_000  # about how many rows one task takes
MAX_END_ROWS = 2_000_000  # that a model keeps. If it looks back further, it must be given a log
POSITIONS, SHARE = "positions", "share of "


class Share(NamedTuple):
    """One task: the tracks of one entity, for a share of its values."""

    history: History
    number: int


@dataclass
class StoredLog:
    """The log of all pieces, in files. It is written once, for the first history that is asked about."""

    pieces: Sequence[Piece]
    reader: RowReader
    positions: Codes  # of the data set's rows
    scratch: Path
    run: Map
    _wider: History | None = None
    _paths: list[Path] = field(default_factory=list)

    def features(self, history: History, rows: Codes) -> NDArray[np.float32]:
        asked = self.positions[rows]
        return features_at(history, self.compute(history, asked), asked)

    def compute(self, history: History, asked: Codes | None = None) -> list[Path]:
        """Files with the features of the rows at those positions, which must rise, or of all."""
        count = sum(piece.size for piece in self.pieces) // SHARE_ROWS + 1
        if self._wider is None:
            self._wider = history
            write = partial(_write_log, self.reader, history, count, self.scratch)
            self._paths = self.run(write, self.pieces)
        by_entity = groupby(
            sorted(history.tracks, key=lambda one: one.entities[0]), lambda one: one.entities[0]
        )
        parts = [history.model_copy(update={"tracks": tuple(tracks)}) for _, tracks in by_entity]
        shares = [Share(part, number) for part in parts for number in range(count)]
        return self.run(partial(_write_features, self._wider, self._paths, asked, self.scratch), shares)

    def end(self, history: History) -> Floats:
        assert self._wider and self.reader.clock and self.reader.clock.ticks is not None
        logs = [arrays_of(read_mapped(path)) for path in self._paths]
        times = np.concatenate([log[str(TIME)][:: len(logs)] for log in logs])
        kept = min(MAX_END_ROWS / len(logs) / len(times), 1)
        since = max(
            history.first_needed(np.append(times, self.reader.clock.ticks)), np.nanquantile(times, 1 - kept)
        )
        return log_for(
            history, self._wider, np.vstack([_rows(log, log[str(TIME)] >= since)[0] for log in logs])
        )


def features_at(history: History, files: Sequence[Path], positions: Codes) -> NDArray[np.float32]:
    """The features that the files hold for the rows at those positions, which must rise."""
    features = np.full((len(positions), len(history.features)), np.nan, np.float32, order="F")
    places = {feature.name: place for place, feature in enumerate(history.features)}
    for arrays in (arrays_of(table) for table in map(read_mapped, files) if len(table)):
        stored = arrays.pop(POSITIONS)
        near = slice(stored.searchsorted(positions[0]), stored.searchsorted(positions[-1], "right"))
        found = positions.searchsorted(stored[near])
        is_wanted = positions[found] == stored[near]
        for name, values in arrays.items():
            features[found[is_wanted], places[name]] = values[near][is_wanted]
    return features


def _write_log(reader: RowReader, history: History, shares: int, scratch: Path, piece: Piece) -> Path:
    path = scratch / f"log-{digest(history.model_dump(), reader.settings.on_reading(), piece.start)}.arrow"
    if not path.exists():
        table = piece.load()
        rows = NewRows(reader.schema.model_copy(update={"history": history}), table)
        log = rows.log(None, bad=np.zeros(len(table), dtype=bool))
        log[:, LABEL] = reader.labels(table)[0]
        columns: dict[str, Any] = {str(place): one for place, one in enumerate(log.T)}
        # Every task looks through all pieces for its rows, so that must be quick.
        for name, place in history.entities:
            columns[SHARE + name] = np.nan_to_num(log[:, place] % shares, nan=-1).astype(np.int16)
        write_table(path, pa.table(columns | {POSITIONS: piece.positions}))
    return path


def _write_features(
    wider: History, logs: Sequence[Path], asked: Codes | None, scratch: Path, share: Share
) -> Path:
    history, wanted = share.history, None if asked is None else asked.tobytes().hex()
    path = scratch / f"history-{digest(history.model_dump(), share.number, logs[0].name, wanted)}.arrow"
    if not path.exists():
        shares, pieces = SHARE + history.tracks[0].entities[0], map(arrays_of, map(read_mapped, logs))
        found = (_rows(arrays, arrays[shares] == share.number) for arrays in pieces)
        log, positions = map(np.concatenate, zip(*found, strict=True))
        own = np.arange(len(log)) if asked is None else np.flatnonzero(np.isin(positions, asked))
        features = history_features(history, log_for(history, wider, log), own)
        columns = {feature.name: values for feature, values in zip(history.features, features.T, strict=True)}
        write_table(path, pa.table(columns | {POSITIONS: positions[own]}))
    return path


def _rows(arrays: dict[str, Any], wanted: Any) -> tuple[Floats, Codes]:
    """Some rows of a stored log, and their positions."""
    rows = np.flatnonzero(wanted)
    columns = [arrays[place].take(rows) for place in filter(str.isdecimal, arrays)]
    return np.column_stack(columns), arrays[POSITIONS].take(rows)
