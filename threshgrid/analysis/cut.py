"""What a time limit left out of a run. `status` says it too, so it needs no tables."""

from threshgrid.analysis.wording import arm_phrase, some
from threshgrid.tasks.store.manifest import OUT_OF_TIME, Manifest
from threshgrid.tasks.words import amount

MAX_NAMED = 3  # arms; the tables list them all as skipped


def cut_notice(manifest: Manifest) -> str:
    """Sentences on what a time limit left out, or nothing if it left out nothing."""
    if not (cut := manifest.cut):
        return ""
    sentences = [f"The time limit of {cut.time_limit} ended this run early."]
    if cut.is_late:
        sentences.append("No model had finished in time, so it went on until the first had.")
    if arms := [arm for arm in manifest.arms if arm.skipped == OUT_OF_TIME]:
        are_many = len(manifest.data) > 1
        names = (arm_phrase(arm) + f" on {arm.dataset}" * are_many for arm in arms)
        planned = amount(len(arms) + len(manifest.runnable_arms), "model")
        sentences.append(f"It left out {len(arms):,} of {planned}: {some(names, MAX_NAMED)}.")
    if (done := manifest.study.iterations) < cut.iterations:
        sentences.append(
            f"It completed {done:,} of {cut.iterations:,} iterations (repeats of all the tests)."
        )
    if any(arm.stage == "heat" for arm in manifest.entrants):
        sentences.append("The race had no final, so the models are ranked by its first round.")
    return " ".join(sentences)
