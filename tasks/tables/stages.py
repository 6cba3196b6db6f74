"""From a race's heat to its final. Who goes on follows from the stored scores alone."""

import time
from collections.abc import Collection, Iterator
from dataclasses import replace

from threshgrid.tasks.errors import RunStopped
from threshgrid.tasks.planning.backlog import Backlog
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.store.records import Answer, Attempt
from threshgrid.tasks.store.visibility import comes_true
from threshgrid.tasks.tables.gather import gather_heats
from threshgrid.tasks.tables.race import Heats
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import pooled


def at_present_stage(plan: Plan) -> Plan:
    """The plan with each race decided whose heat the folder holds whole. It writes nothing."""
    manifest, ledger = plan.manifest, plan.ledger
    waiting = {arm.dataset for arm in manifest.entrants if not _is_judged(manifest, ledger, arm)}
    over = {arm.dataset for arm in manifest.entrants} - waiting
    return _decided(plan, over) if over and not plan.damaged_bundles else plan


def after_heats(plan: Plan) -> Plan:
    """The plan of the final, once every unit of the heats has run. An arm with a failed one is out.

    It stores the heats' answers, and the manifest that names the finalists.
    """
    folder, manifest = plan.folder, plan.manifest

    def has_run() -> bool:
        ledger = folder.read_ledger()
        return all(
            _has_run(manifest, ledger, arm) or any(ledger[unit].error for unit in manifest.heat_units(arm))
            for arm in manifest.entrants
            if arm.stage == "heat"
        )

    if not comes_true(has_run, folder.packs_path / "any"):
        raise RunStopped(f"Some finished units are missing from {folder.path}. Run it again to go on.")
    folder.write_answers(list(_missing_answers(folder, manifest, folder.read_ledger())))
    plan = replace(plan, ledger=folder.read_ledger(), damaged_bundles=())
    plan = _decided(plan, {arm.dataset for arm in manifest.entrants})
    folder.write_manifest(plan.manifest)
    return plan


def _has_run(manifest: Manifest, ledger: Ledger, arm: Arm) -> bool:
    asked = frozenset(question.key for question in manifest.asked_in_heat(arm))
    return all(ledger[unit].is_done(asked, manifest.study.keep_scores) for unit in manifest.heat_units(arm))


def _is_judged(manifest: Manifest, ledger: Ledger, arm: Arm) -> bool:
    deciding = manifest.heat_questions(arm)[0].key
    is_answered = all(deciding in ledger[unit].answered for unit in manifest.heat_tuning(arm))
    return is_answered and _has_run(manifest, ledger, arm)


def _decided(plan: Plan, datasets: Collection[str]) -> Plan:
    manifest, ledger = plan.manifest, plan.ledger
    heats = Heats(manifest, gather_heats(plan.folder, manifest))
    ranked = (arm for name in datasets for arm in heats.in_order(name) if _is_judged(manifest, ledger, arm))
    finalists = {arm.coordinates for arm in manifest.finalists_among(ranked)}

    def moved(arm: Arm) -> Arm:
        if arm.stage != "heat" or arm.dataset not in datasets:
            return arm
        if arm.is_baseline or arm.coordinates in finalists:
            return arm.at_stage("final")
        return arm.at_stage("dropped" if _is_judged(manifest, ledger, arm) else "failed")

    manifest = manifest.with_arms(map(moved, manifest.arms))
    return replace(plan, manifest=manifest, backlog=Backlog(manifest, ledger))


def _missing_answers(
    folder: RunFolder, manifest: Manifest, ledger: Ledger
) -> Iterator[tuple[Unit, Attempt, list[Answer]]]:
    """The answers that the heats lack. No fold's own labels reach its threshold."""
    costs, evaluators = manifest.study.cost_columns, {}
    for arm in manifest.entrants:
        units, questions = manifest.heat_units(arm), manifest.heat_questions(arm)
        tuning = manifest.heat_tuning(arm)
        keys = [question.key for question in questions]
        if manifest.asked_in_heat(arm) or all(ledger[unit].answered.issuperset(keys) for unit in tuning):
            continue
        scores = {
            unit: found for unit in units if (found := folder.read_scores(unit, "test", ledger[unit].kept))
        }
        if len(scores) < len(units):
            continue
        if arm.dataset not in evaluators:
            dataset = folder.load_dataset(manifest.data[arm.dataset], costs)
            prevalence = manifest.study.datasets[arm.dataset].prevalence
            evaluators[arm.dataset] = ThresholdEvaluator(dataset, prevalence, costs)
        for unit in tuning:
            others = pooled([scores[other] for other in tuning[unit]])
            answers = evaluators[arm.dataset].answer(
                arm, questions, {"out_of_fold": others, "test": scores[unit]}
            )
            yield unit, Attempt(time.time(), questions=" ".join(keys)), list(answers)
