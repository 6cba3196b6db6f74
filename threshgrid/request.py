"""What a caller asks to have run: a study, its folder, and where its data comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.intake.pieces import OpenWorkers
from threshgrid.tasks.planning.plan import Plan, make_plan
from threshgrid.tasks.planning.reading import copies_of_lost_files
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.classifiers import EffortName
from threshgrid.tasks.study.load import BUILTIN_STUDIES, load_study
from threshgrid.tasks.study.model import Study, unsettled
from threshgrid.tasks.tables.standings import at_present_round


@dataclass(frozen=True)
class RunRequest:
    study: Study
    folder: RunFolder
    frames: Mapping[str, object] = field(default_factory=dict)  # in place of files, by data set
    own_data: bool = False  # whether the folder's copies stand in for the files
    repeats: RunFolder | None = None  # another folder, whose copies stand in for files that are gone

    def plan(self, workers: OpenWorkers | None = None) -> Plan:
        """The plan. A large table is taken in by the `workers` or, without them, estimated."""
        copies = copies_of_lost_files(self.study, self.repeats) if self.repeats else {}
        return at_present_round(
            make_plan(
                self.study,
                self.folder,
                self.frames,
                own_data=self.own_data,
                already_read=copies,
                workers=workers,
            )
        )

    def plan_at(self, effort: EffortName, like: Plan) -> Plan:
        """The plan for another effort, on the data of a plan that is already made."""
        table = unsettled(self.study.model_dump(exclude_unset=True), ["effort"]) | {"effort": effort}
        read = {name: (like.manifest.data[name], dataset) for name, dataset in like.datasets.items()}
        return at_present_round(make_plan(Study.model_validate(table), self.folder, already_read=read))


def request_run(
    source: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    data_options: Mapping[str, Any] | None = None,
    frames: object = None,
    slurm_changes: Mapping[str, Any] | None = None,
) -> RunRequest:
    """The request to run the study that `source` stands for.

    `source` is what `load_study` takes, or a run folder, which goes on with its own study and data. `options`
    replace the study's keys, and `data_options` its data's. Techniques go before a run folder's own, so that
    the one that was last asked for leads. `frames` is a frame, or one for each data set by name.
    `slurm_changes` replace single keys of `[slurm]`.
    """
    options, data_options = dict(options or {}), data_options or {}
    own_data, repeats = False, None
    if not isinstance(source, Mapping) and source not in BUILTIN_STUDIES and RunFolder(source).exists():
        folder, stored = RunFolder(source), RunFolder(source).read_manifest().asked_study
        source, out = _as_table(stored), out or folder.path
        source = unsettled(source, options)
        own_data = frames is None and not {"path", "test_path"} & data_options.keys()
        repeats = folder if own_data and Path(out) != folder.path else None
        if added := options.get("techniques"):
            options["techniques"] = [*([added] if isinstance(added, str) else added), *stored.techniques]
    study = load_study(source, options, data_options)
    if slurm_changes:
        options["slurm"] = study.slurm.model_dump(exclude_unset=True) | dict(slurm_changes)
        study = load_study(source, options, data_options)
    folder = RunFolder(out or Path("runs") / Path(study.name).name)
    return RunRequest(study, folder, _by_dataset(study, frames), own_data, repeats)


def _as_table(study: Study) -> dict[str, Any]:
    """The study with every default spelled out, but for its folds, which the data may have had to lower."""
    table = study.model_dump(exclude={"slurm"}) | {"slurm": study.slurm.model_dump(exclude_defaults=True)}
    if study.folds == Study.model_fields["folds"].default:
        del table["folds"]
    return table


def _by_dataset(study: Study, frames: object) -> Mapping[str, object]:
    if frames is None:
        return {}
    if not isinstance(frames, Mapping):
        frames = dict.fromkeys(study.datasets if len(study.datasets) == 1 else [""], frames)
    if not frames.keys() <= study.datasets.keys():
        raise InputError(
            f"Give `data` as a dict of DataFrames. Its keys must be among the study's data sets: "
            f"{', '.join(study.datasets)}."
        )
    return frames
