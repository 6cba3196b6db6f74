"""What a run owes next. A full grid is one round. In a race, the first round's results decide the second."""

from dataclasses import replace

from threshgrid.tasks.planning.backlog import Backlog
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.tables.race import claims_in_order
from threshgrid.tasks.tables.reduction import Tables


def at_present_round(plan: Plan) -> Plan:
    """The plan with its races decided as its folder has them, unless something calls for a new decision."""
    manifest, folder = plan.manifest, plan.folder
    if not manifest.is_racing or not folder.exists() or plan.damaged_bundles:
        return plan
    earlier = folder.read_manifest()
    has_failed = any(plan.ledger[unit].error for arm in manifest.entrants for unit in manifest.units(arm))
    if not (earlier.is_racing or has_failed) and _terms(earlier) == _terms(manifest):
        decided = manifest.with_stages(lambda arm: earlier.arm_at(arm.coordinates).stage)
        return _replanned(plan, decided, plan.ledger)
    return plan


def next_round(plan: Plan, first: Tables) -> Plan:
    """The plan of the final, given the tables of the first round."""
    return _replanned(plan, plan.manifest.after_race(claims_in_order(first)), plan.folder.read_ledger())


def _terms(manifest: Manifest) -> object:
    """All that decides the races."""
    start = manifest.with_stages(lambda _: "heat")
    entries = [(arm.coordinates, arm.recipe.key, start.questions(arm)[0].key) for arm in start.entrants]
    return entries, start.study.places, start.study.rank_by, start.study.tune_on


def _replanned(plan: Plan, manifest: Manifest, ledger: Ledger) -> Plan:
    return replace(
        plan, manifest=manifest, ledger=ledger, backlog=Backlog(manifest, ledger), damaged_bundles=()
    )
