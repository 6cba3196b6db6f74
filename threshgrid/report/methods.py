"""A methods paragraph made from the run's own facts, and the BibTeX of what it cites."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from threshgrid.analysis.wording import TUNING_ROWS
from threshgrid.report.typeset import latex_prose, markdown
from threshgrid.tasks.fitting.imports import import_class
from threshgrid.tasks.fitting.learners import learner_as_named
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.fitting.samplers import COPY
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.study.classifiers import ORIGINAL
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.differences import MIN_DATASETS
from threshgrid.tasks.words import amount, listed

BIBTEX = (Path(__file__).parent / "assets/references.bib").read_text(encoding="utf-8")
REFERENCES = {found[1]: found[0] for found in re.finditer(r"@\w+\{(.*?),.*?\n\}\n", BIBTEX, re.DOTALL)}
CITATION = re.compile(rf" \[@({'|'.join(REFERENCES)})\]")  # as Pandoc writes one

MAX_CLASSIFIERS = 12
SAMPLERS = {
    "undersample": "random undersampling",
    "oversample": "random oversampling",
    "smote": "SMOTE [@chawla2002]",
    "class_weight": "class weights",
    COPY: "a sampler of our own",
}
TECHNIQUES = {
    "default": "default (0.5)",
    "prior": "prior (the positives' share of the fitted rows)",
}
CITED_TECHNIQUES = {"zou": " [@zou2016]", "ghost": " [@esposito2021]"}
UNSTATED = ("verbose", "allow_writing_files", "random_state")  # they change no model, or follow from the seed
ANOVA = (
    "We also give an analysis of variance of the main effects, with type II sums of squares, and the groups "
    "of Tukey's HSD test. Both take the folds as independent, which they are not. Where both the sampler "
    "and the ratio vary, the difference that no sampling makes counts for both."
)


def methods_paragraph(manifest: Manifest, *, has_anova: bool = False) -> str:
    parts = (_data, _splits, _classifiers, _sampling, _race, _thresholds, _statistics)
    sentences = [sentence for part in parts for sentence in part(manifest)]
    return " ".join([*sentences, *[ANOVA] * has_anova, *_software(manifest)])


def classifier_table(manifest: Manifest) -> pd.DataFrame:
    """Every classifier's class and parameters, however many there are."""
    rows = [(name, _settings_text(arms)) for name, arms in _by_classifier(manifest).items()]
    return pd.DataFrame(rows, columns=["classifier", "settings"])


def paragraph_as_latex(paragraph: str) -> str:
    text = _with_citations(paragraph, latex_prose, r"~\cite{{{}}}")
    return f"\\begin{{sloppypar}}\n{text}\n\\end{{sloppypar}}\n"


def paragraph_as_markdown(paragraph: str) -> str:
    return _with_citations(paragraph, markdown, " [@{}]") + "\n"


def bibliography(paragraph: str) -> str:
    return "\n".join(REFERENCES[key] for key in dict.fromkeys(CITATION.findall(paragraph)))


def _with_citations(paragraph: str, escape: Callable[[str], str], citation: str) -> str:
    parts = CITATION.split(paragraph)  # text and keys, in turn
    return "".join(
        citation.format(part) if place % 2 else " " * part.startswith(" ") + escape(part)
        for place, part in enumerate(parts)
    )


def _data(manifest: Manifest) -> Iterator[str]:
    records, settings = manifest.data.values(), [manifest.study.datasets[name] for name in manifest.data]
    subject = (
        amount(len(records), "data set") if len(records) > 1 else f"the data set {next(iter(manifest.data))}"
    )
    rows, features = _span(one.rows for one in records), _span(len(one.columns.features) for one in records)
    imbalance = _span(round(one.rows / one.positives - 1, 1) for one in records)
    sizes = f"{rows} rows, {features} features and {imbalance} negatives for each positive"
    yield f"We used {subject}, with {sizes}."
    if manifest.left_out:
        yield f"We left out {listed(list(manifest.left_out))}, which could not be read or split into folds."
    for how, count in (
        ("Rows were weighted in fitting, tuning and testing", sum(bool(one.weight) for one in settings)),
        ("Negatives were weighted to a stated prevalence", sum(bool(one.prevalence) for one in settings)),
    ):
        if count:
            yield f"{how}{f' in {count:,} of them' * (count < len(settings))}."


def _splits(manifest: Manifest) -> Iterator[str]:
    study = manifest.study
    kinds = Counter(_split_text(design.splits) for design in manifest.designs.values())
    ways = [kind + f" ({amount(count, 'data set')})" * (len(kinds) > 1) for kind, count in kinds.items()]
    iterations = amount(study.iterations, "iteration")
    yield f"All methods were tested on the same rows, in {iterations} of {listed(ways)}."
    is_whole = all(study.datasets[name].standardize is None for name in manifest.data)
    forms = {arm.recipe.learner.form for arm in manifest.fitted_arms}
    if None in forms:
        subject = "For classifiers with no form, missing numbers" if any(forms) else "Missing numbers"
        yield (
            f"{subject} took the median, "
            f"{'numbers' if is_whole else 'the chosen numbers'} were standardized and categories were "
            "one-hot coded, all from the training rows alone."
        )
    if any(forms):
        yield (
            "Classifiers with a form took categories as cross-fitted shares of positives. The forms trees "
            "and smooth added combinations of the most telling columns, from the training rows alone."
        )


def _split_text(splits: Splits) -> str:
    return {
        "stratified": f"stratified {splits.folds}-fold cross-validation",
        "grouped": f"{splits.folds}-fold cross-validation that kept groups of related rows together",
        "time": f"{amount(splits.folds, 'test')} forward in time"
        + ", with related rows kept together" * splits.staggered,
        "fixed": "a fixed split",
    }[splits.kind]


def _by_classifier(manifest: Manifest) -> dict[str, list[Arm]]:
    by_name: dict[str, list[Arm]] = {}
    for arm in manifest.fitted_arms:
        by_name.setdefault(arm.classifier, []).append(arm)
    return by_name


def _classifiers(manifest: Manifest) -> Iterator[str]:
    by_name = _by_classifier(manifest)
    texts = [f"{name} ({_settings_text(arms)})" for name, arms in list(by_name.items())[:MAX_CLASSIFIERS]]
    if len(by_name) > MAX_CLASSIFIERS:
        texts.append(f"{len(by_name) - MAX_CLASSIFIERS:,} more, whose parameters are in classifiers.csv")
    yield f"We fitted {listed(texts)}. Other parameters had their libraries' defaults."
    if on_gpu := [name for name, arms in by_name.items() if arms[0].recipe.learner.device]:
        yield f"We used a GPU for {listed(on_gpu)}."
    if manifest.blends:
        yield (
            "A blend summed the classifiers' log-odds, with non-negative weights that were fitted to "
            "out-of-fold scores and pulled towards equal ones."
        )


def _settings_text(arms: list[Arm]) -> str:
    """One classifier's class and parameters. A class of our own has no manual, so its defaults are given."""
    if arms[0].is_baseline:
        return "a baseline that uses the one best column"
    learner = learner_as_named(arms[0].recipe.learner)
    defaults = learner.defaults
    if learner.library == "threshgrid":
        signature = inspect.signature(import_class(learner.path))
        defaults = {key: parameter.default for key, parameter in signature.parameters.items()} | defaults
    defaults = {key: value for key, value in defaults.items() if key not in UNSTATED}
    params = _assignments([defaults | arm.recipe.learner.params for arm in arms])
    params += [f"form = {form}"] if (form := arms[0].recipe.learner.form) else []
    return ", ".join([learner.path.rpartition(".")[2], *params])


def _assignments(used: Sequence[Mapping[str, object]]) -> list[str]:
    """Each parameter with all the values that it has in those settings."""
    return [
        f"{key} = {' or '.join(dict.fromkeys(_value_text(one.get(key, 'default')) for one in used))}"
        for key in dict.fromkeys(key for one in used for key in one)
    ]


def _value_text(value: object) -> str:
    """A parameter's value. One that is a model of its own is too long for a sentence."""
    return "our own" if isinstance(value, dict | list) and "'$" in str(value) else str(value)


def _sampling(manifest: Manifest) -> Iterator[str]:
    arms = manifest.runnable_arms
    names = (arm.recipe.sampler.name for arm in arms if arm.recipe.sampler)
    if samplers := [SAMPLERS.get(name, name.rpartition(".")[2]) for name in dict.fromkeys(names)]:
        ratios = list(dict.fromkeys(arm.ratio for arm in arms if arm.ratio != ORIGINAL))
        unsampled = " as they were, and" * any(arm.sampler == UNSAMPLED for arm in arms)
        target = f", at {listed(ratios)} (positives to negatives)" * bool(ratios)
        each = "each of " * (len(samplers) > 1)
        yield f"The training rows were used{unsampled} with {each}{listed(samplers)}{target}."
        used = (arm.recipe.sampler for arm in arms if arm.recipe.sampler and arm.recipe.sampler.params)
        for text in dict.fromkeys(f"{one.name} had {', '.join(_assignments([one.params]))}" for one in used):
            yield f"The sampler {text}."
        yield "Test rows were never sampled."
    yield from manifest.cap_notices
    for_lack = {arm.dataset for arm in manifest.arms if arm.skipped}
    if for_lack:
        yield f"Some combinations were not run on {amount(len(for_lack), 'data set')}."


def _race(manifest: Manifest) -> Iterator[str]:
    if entrants := [arm for arm in manifest.entrants if arm.stage != "heat"]:
        folds = _span(arm.recipe.splits.folds for arm in entrants)
        dropped = sum(arm.stage == "dropped" for arm in entrants)
        yield (
            f"The combinations first raced on {folds} folds, after which {dropped:,} of {len(entrants):,} "
            "were dropped; only the rest ran on every fold."
        )


def _thresholds(manifest: Manifest) -> Iterator[str]:
    study = manifest.study
    names = [
        TECHNIQUES.get(name, name) + CITED_TECHNIQUES.get(name.partition("(")[0], "")
        for name in study.techniques
    ]
    sources = {
        **TUNING_ROWS,
        "out_of_fold": f"out-of-fold scores from {study.inner_folds} inner folds"
        if any(arm.is_nested for arm in manifest.fitted_arms)
        else "the other folds' test scores (under a split by time, the earlier periods')",
        "holdout": f"a holdout of {study.holdout:.0%}",
    }
    used = dict.fromkeys(question.tune_on for question in manifest.questions(manifest.runnable_arms[0]))
    tuning = " and on ".join(sources[name] for name in used)
    yield (
        f"A row was called positive if its score reached a threshold, which was set by each of these rules: "
        f"{listed(names)}. A rule that names a measure takes the threshold that optimizes it [@leevy2023]. "
        f"Thresholds were tuned within each training fold, on {tuning}."
    )


def _statistics(manifest: Manifest) -> Iterator[str]:
    if any(design.splits.is_random for design in manifest.designs.values()):
        yield "Within a data set, intervals and t-tests allow for overlapping training folds [@nadeau2003]."
    if len(manifest.data) >= MIN_DATASETS:
        yield (
            "Across data sets, each data set's mean was one observation [@demsar2006]. We applied Friedman's "
            "test [@friedman1937] with Iman and Davenport's correction [@iman1980] and then, as recommended "
            "[@benavoli2016], two-sided Wilcoxon signed-rank tests [@wilcoxon1945] without zero differences. "
            "The pairs with a control method were one family of tests, and the other pairs another. Ranks "
            "cover the data sets on which all methods ran, and a pair's test those on which both did."
        )
    yield "Tests of pairs are at the 5% level, after Holm's correction [@holm1979]."


def _software(manifest: Manifest) -> Iterator[str]:
    libraries = [
        "threshgrid",
        "scikit-learn",
        *(learner_as_named(arm.recipe.learner).library for arm in manifest.fitted_arms),
    ]
    libraries += ["imbalanced-learn"] * any(arm.recipe.sampler for arm in manifest.arms)
    named = [
        f"{name} {manifest.versions.get(name, '')}".strip() + f" [@{name}]" * (name in REFERENCES)
        for name in dict.fromkeys(libraries)
    ]
    yield f"The study ran with seed {manifest.study.seed} on {listed(named)}."


def _span(values: Iterable[float]) -> str:
    low, *rest = sorted(set(values))
    return f"{low:,} to {rest[-1]:,}" if rest else f"{low:,}"
