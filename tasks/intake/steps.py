"""From a large table to its stored parts: copy the cells, sample, screen, merge the levels, and store."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.categories import fold, known_levels, read_categories
from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.design import refuse_divided_groups, renumber
from threshgrid.tasks.data.encode import places_of
from threshgrid.tasks.data.labels import share_of_rows
from threshgrid.tasks.data.parts import PartFiles, Parts, as_stored, with_ids_as_text
from threshgrid.tasks.data.prepare import COLUMN_KEYS, prepare
from threshgrid.tasks.data.reshape import as_ids
from threshgrid.tasks.data.schema import Column, Schema
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.intake.log import StoredLog, features_at
from threshgrid.tasks.intake.pieces import Map, Origin, Piece, in_turn, remembered
from threshgrid.tasks.intake.rows import Grouping, Links, RowReader, count_copies, count_divided, used_cells
from threshgrid.tasks.intake.sample import TableSample, draw_sample
from threshgrid.tasks.screening.clocks import with_daily_keys
from threshgrid.tasks.screening.entities import MAX_SHARE
from threshgrid.tasks.screening.findings import Findings
from threshgrid.tasks.screening.history import FileLog, Log
from threshgrid.tasks.screening.screen import screen
from threshgrid.tasks.store.arrays import part_files, write_part
from threshgrid.tasks.store.manifest import StoredPart

BYTES_PER_CELL = 3  # about, in a stored part


class Taken(NamedTuple):
    """A table as a run has it. Until a large one is taken in, it has no parts, and estimated counts."""

    dataset: Dataset
    findings: Findings
    rows: int
    positives: int
    parts: tuple[StoredPart, ...] = ()
    file_sha256: str | None = None


class Stored(NamedTuple):
    """What one piece came to."""

    part: dict[str, Any] | None  # None if all its rows are left out
    positives: int = 0
    waiting: int = 0
    undated: int = 0
    gaps: Sequence[int] = ()  # by feature


@dataclass(frozen=True)
class Intake:
    """One large table, with what its study needs of it."""

    origin: Origin
    folds: int
    cost_columns: Sequence[str]
    daily_keys: Sequence[str]
    is_frame: bool = False

    @property
    def settings(self) -> DataSettings:
        return self.origin.settings

    def refuse_unknown_columns(self) -> None:
        """Refuses a setting that names no column, which the first rows are enough for."""
        for key in COLUMN_KEYS:
            given = self.settings.named_by(key) or ()
            for name in [given] if isinstance(given, str) else given:
                self.origin.head.find(name, key)

    def scratch_bytes(self) -> float:
        """The disk that it takes for a while: for the cells, and the parts."""
        head = self.origin.head
        cells = sum(column.nbytes for column in head.columns.values()) / max(len(head), 1) + 8
        return self.origin.rows * (cells + BYTES_PER_CELL * len(head.columns))

    def estimate(self) -> Taken:
        """What intake would find, going by a few pieces. It writes nothing."""
        pieces = self.origin.probe()
        seen = sum(piece.size for piece in pieces)
        sample = draw_sample(pieces, self.settings, in_turn)
        sample = sample._replace(counts=sample.counts * self.origin.rows / sample.counts.sum())
        dataset, findings = self._screened(
            sample, FileLog, " `run` reads them all." * (seen < self.origin.rows)
        )
        dataset, findings, _ = self._dealt(dataset, findings, sample, pieces, in_turn)
        rows, positives = dataset.tally(np.ones_like(dataset.labels)), dataset.tally(dataset.labels)
        return Taken(replace(dataset, schema=_counted(dataset, rows, positives)), findings, rows, positives)

    def run(self, scratch: Path, run: Map) -> Taken:
        """Reads and checks every row, and stores the parts in `scratch`. It goes on from what is there."""
        pieces, file_sha256 = self.origin.copy(scratch, run)
        sample, logs = draw_sample(pieces, self.settings, run), []

        def log_of(dataset: Dataset) -> Log:
            timeline = dataset.schema.timeline
            reader = RowReader.of(dataset, self.settings, timeline.column.name if timeline else None)
            logs.append(StoredLog(pieces, reader, sample.positions[dataset.positions], scratch, run))
            return logs[0]

        dataset, findings = self._screened(sample, log_of)
        dataset = _with_all_levels(dataset, run(partial(_levels, dataset.schema), pieces))
        dataset, findings, reader = self._dealt(dataset, findings, sample, pieces, run)
        history = logs[0].compute(dataset.schema.history) if dataset.schema.history else []
        how = digest(
            dataset.schema.model_dump(), self.settings.on_reading(), self.cost_columns, self.daily_keys
        )
        stored = [Stored(*one) for one in run(partial(_store_once, reader, history, scratch, how), pieces)]
        return _taken(dataset, findings, stored, scratch)._replace(file_sha256=file_sha256)

    def _screened(
        self, sample: TableSample, log_of: Callable[[Dataset], Log], caveat: str = ""
    ) -> tuple[Dataset, Findings]:
        source = replace(sample.table, stands_for=round(sample.counts.sum()))
        try:
            dataset = prepare(
                self.settings, cost_columns=self.cost_columns, frame=self.is_frame or None, source=source
            )
            dataset = replace(dataset, counts=sample.counts[dataset.positions], draws=sample.draws)
            dataset, findings = screen(dataset, self.settings, self.folds, log_of)
        except InputError as error:
            basis = f"This goes by a sample of {len(source):,} of the table's rows.{caveat}"
            raise InputError(f"{error}\n{basis}") from None
        return with_daily_keys(dataset, self.daily_keys, self.settings), findings

    def _dealt(
        self, dataset: Dataset, findings: Findings, sample: TableSample, pieces: Sequence[Piece], run: Map
    ) -> tuple[Dataset, Findings, RowReader]:
        """The sample with the groups and lots that it has among all rows, and the reader of those."""
        split, settings = findings.split, self.settings
        clock = split.clock.column if split.clock else None
        reader = RowReader.of(dataset, settings, clock, self.cost_columns, self.daily_keys)
        is_test = False if dataset.is_test is None else dataset.is_test
        rows = reader.read(used_cells(dataset), sample.positions[dataset.positions], is_test)
        if dataset.groups is not None:
            reader = replace(
                reader, grouping=(grouping := Grouping.of(dataset, rows.table, split, rows.features))
            )
            if grouping.needs_links(dataset):
                links = list(filter(None, run(partial(_links, reader), pieces)))
                refuse_divided_groups(rows.table.source, count_divided(links) if settings.group else 0)
                # Across a fixed split, the stated sides stay as they are.
                reader = replace(
                    reader, grouping=grouping.joined(links) if dataset.is_test is None else grouping
                )
                split = split.model_copy(update={"copies": count_copies(links) if split.copies else 0})

        dealt = reader.dealt(rows)
        groups = renumber(dealt["groups"]) if "groups" in dealt else None
        # The sample lacks most links, so only now does it show that customers and devices link all rows.
        if groups is not None and len(split.entities) > 1:
            sizes = np.bincount(groups, dataset.counts)
            if sizes.max() > MAX_SHARE * sizes.sum():
                fewer = split.model_copy(update={"entities": split.entities[:-1]})
                return self._dealt(dataset, findings.model_copy(update={"split": fewer}), sample, pieces, run)
        features = dataset.features.copy("F")
        features[:, : len(rows.features)] = np.transpose(rows.features)
        extras = with_ids_as_text(reader.extras(rows)).to_pandas()
        dataset = replace(dataset, features=features, groups=groups, lots=dealt["lots"], extras=extras)
        return (
            dataset,
            findings.model_copy(update={"split": split}),
            replace(reader, lots=np.unique(dealt["lots"])),
        )


def _links(reader: RowReader, piece: Piece) -> Links | None:
    rows = reader.read(piece.load(), piece.positions, piece.is_test)
    if not (rows.arrays and reader.grouping):
        return None
    return reader.grouping.links(rows.table, rows.positions, rows.features, rows.arrays.get("is_test"))


def _levels(schema: Schema, piece: Piece) -> dict[str, Collection[str] | None]:
    """By category, the piece's levels that the sample lacks, or None if they are too many."""
    table, found = piece.load(), dict[str, Collection[str] | None]()
    for column in (one for one in schema.columns if one.levels):
        few, places = table.distinct(column.name)
        is_used = np.bincount(places, minlength=len(few)) > 0
        if is_used.sum() > limits.MAX_LEVELS:
            found[column.name] = None
            continue
        is_known = np.asarray(pc.is_in(few.written(column.name), pa.array(column.levels)))
        levels = read_categories(
            few.keep(is_used & ~is_known),
            column.name,
            keep_na=known_levels(column).keeps_na,
        )
        found[column.name] = levels.levels
    return found


def _with_all_levels(dataset: Dataset, by_piece: Sequence[dict[str, Collection[str] | None]]) -> Dataset:
    """The sample, whose categories now have the levels of all rows.

    Were a level known only because a positive brought it into the sample, being known would give labels away.
    """
    merged: dict[str, tuple[str, ...]] = {}
    for column in (one for one in dataset.schema.columns if one.levels):
        found = [one[column.name] for one in by_piece]
        spellings = {level for levels in found for level in levels or ()}
        if None not in found and len(spellings) + len(column.levels or ()) <= limits.MAX_LEVELS:
            levels = {
                fold(level): level for level in (*sorted(spellings, reverse=True), *(column.levels or ()))
            }
            merged[column.name] = tuple(levels[key] for key in sorted(levels))
    dataset = as_ids(dataset, {one.name for one in dataset.schema.columns if one.levels} - merged.keys())
    columns = (one.model_copy(update={"levels": merged.get(one.name)}) for one in dataset.schema.columns)
    return replace(dataset, schema=dataset.schema.with_columns(columns))


def _store_once(reader: RowReader, history: Sequence[Path], scratch: Path, how: str, piece: Piece) -> Any:
    def store() -> Stored:
        rows = reader.read(piece.load(), piece.positions, piece.is_test)
        if not rows.arrays:
            return Stored(None, waiting=rows.waiting)
        features = rows.features
        if reader.schema.history:
            features += list(features_at(reader.schema.history, history, rows.positions).T.astype(np.float64))
        part = write_part(scratch, as_stored(features, rows.arrays | reader.dealt(rows)), reader.extras(rows))
        undated = int(np.sum(rows.arrays.get("times", 0) < 0))
        gaps = [int(np.count_nonzero(np.isnan(values))) for values in features]
        return Stored(part.model_dump(), int(rows.arrays["labels"].sum()), rows.waiting, undated, gaps)

    return remembered(scratch / f"part-{how}-{piece.start}.json", store)


def _taken(dataset: Dataset, findings: Findings, stored: Sequence[Stored], scratch: Path) -> Taken:
    """The sample and the findings, with the counts of all rows."""
    parts = tuple(StoredPart(**one.part) for one in stored if one.part)
    rows, positives = sum(part.rows for part in parts), sum(one.positives for one in stored)
    schema = _counted(dataset, rows, positives, np.sum([one.gaps for one in stored if one.part], axis=0))
    if clock := findings.split.clock:
        counts = {
            "unlabelled": sum(one.waiting for one in stored),
            "undated": sum(one.undated for one in stored),
        }
        findings = findings.model_copy(
            update={"split": findings.split.model_copy(update={"clock": clock.model_copy(update=counts)})}
        )
    labels = dataset.labels
    assert dataset.counts is not None
    counts_of = dataset.counts * np.where(
        labels, positives / dataset.tally(labels), (rows - positives) / dataset.tally(~labels)
    )
    files: list[PartFiles] = [part_files(scratch, part) for part in parts]
    return Taken(
        replace(dataset, schema=schema, counts=counts_of, parts=Parts(schema, files)),
        findings,
        rows,
        positives,
        parts,
    )


def _counted(sample: Dataset, rows: int, positives: int, gaps: Any = None) -> Schema:
    """The sample's schema, with the table's counts in place of its own."""
    schema = sample.schema
    gaps = [sample.tally(np.isnan(values)) for values in sample.features.T] if gaps is None else gaps
    columns: list[Column] = [
        one.model_copy(update={"missing": int(gaps[places.start])}) for one, places in places_of(schema)
    ]
    *notes, on_label = (note for note in schema.notes if not note.startswith("The run leaves out"))
    start, _, end = on_label.partition("), in ")
    on_label = f"{start}), in {share_of_rows(positives, rows)};{end.partition(';')[2]}"
    on_sample = f"The columns' kinds and the split follow from a sample of {len(sample.labels):,} rows."
    return schema.with_columns(columns, notes=(*notes, on_sample, on_label))
