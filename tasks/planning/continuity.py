"""Whether a study may go on in a folder that already holds finished units."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.objects import without_pickles
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest

MAX_DIFFERENCES = 6
MAX_SHOWN = 120  # characters of a value
WORDING = {
    "data.content.features": "the values in the data",
    "data.content.labels": "the labels, or which class is positive",
    "data.content.levels": "the names of the categories",
    "data.content.weights": "the row weights",
    "data.content.groups": "the groups",
    "data.content.times": "the time order",
    "learner.device": "the device that fits it, a GPU or the CPU (see --gpus)",
    "data.content.is_test": "the test rows",
}


def arms_with_units(earlier: Manifest | None, ledger: Ledger) -> list[Arm]:
    """The folder's arms that have finished a unit. The others' settings may be mended in place."""
    finished = {unit.recipe for unit in ledger.finished_units}
    arms = (*earlier.arms, *earlier.earlier_arms) if earlier else ()
    return [arm for arm in arms if arm.recipe.key in finished]


def refuse_changes(folder: Path, finished: Sequence[Arm], wanted: Sequence[Arm]) -> None:
    """Refuses a study that gives a finished arm or data set other settings under the same name.

    One name must mean one thing within a folder, or its tables could not be told apart later.
    """
    by_coordinates = {arm.coordinates: arm for arm in finished}
    by_dataset = {arm.dataset: arm for arm in finished}
    for arm in wanted:
        if (same_arm := by_coordinates.get(arm.coordinates)) and same_arm.recipe.key != arm.recipe.key:
            raise _changed(folder, f"{arm.title} on {arm.dataset}", _fields(same_arm), _fields(arm))
        if (sibling := by_dataset.get(arm.dataset)) and _shared(sibling) != _shared(arm):
            raise _changed(folder, arm.dataset, _shared(sibling), _shared(arm))

    renamed = any(old.recipe.data == new.recipe.data for old in by_dataset.values() for new in wanted)
    if finished and not renamed and by_dataset.keys().isdisjoint(arm.dataset for arm in wanted):
        raise _changed(folder, finished[0].dataset, _shared(finished[0]), _shared(wanted[0]))


def _fields(arm: Arm) -> dict[str, Any]:
    return dict(without_pickles(arm.recipe.model_dump(mode="json")))


def _shared(arm: Arm) -> dict[str, Any]:
    """What all arms of a data set have in common, which is what makes them comparable."""
    return arm.recipe.model_dump(mode="json", exclude={"learner", "sampler", "ratio"})


def _changed(folder: Path, subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> InputError:
    differences = list(_differences(old, new))[:MAX_DIFFERENCES]
    only_learner = all(line.startswith("learner.params") for line in differences)
    return InputError(
        "\n".join(
            [
                f"{folder} already holds results for {subject}, and this study differs from that run in:",
                *(f"  {line}" for line in differences),
                "Nothing was changed. Give this study a folder of its own with --out, or undo the change."
                + " To compare both settings here, add the new one under another name." * only_learner,
            ]
        )
    )


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        before, after, place = old.get(key), new.get(key), prefix + key
        if before == after:
            continue
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(before, after, f"{place}.")
        elif place in WORDING:
            yield WORDING[place]
        elif place == "data.features" and before and after:
            changed = sorted(set(before) ^ set(after))[:MAX_DIFFERENCES]
            yield f"the features: {', '.join(changed) or 'their order'}"
        else:
            yield f"{place}: was {_shown(before)}, is now {_shown(after)}"


def _shown(value: object) -> str:
    return "unset" if value is None else shorten(repr(value), MAX_SHOWN, placeholder=" ...")
