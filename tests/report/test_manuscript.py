"""The manuscript's files, and that LaTeX sets them within the page."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from studies import command, plan_of, rare_events, run_here, small_study

from threshgrid import open_run
from threshgrid.analysis.figure import Axis, Figure, Panel, Series
from threshgrid.analysis.wording import Sheet
from threshgrid.report.methods import classifier_table, methods_paragraph
from threshgrid.report.typeset import as_latex
from threshgrid.tasks.errors import InputError

NAMES = ["50% R&D_#1", "größe", "数据", "a-very-long-name_" * 4, "plain", "weighty"]
LAYOUTS = ["10pt", "12pt", "10pt,twocolumn", "12pt,twocolumn"]
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")


def six_sets(folder, **changes):
    for seed, name in enumerate(NAMES):
        if not (path := folder / f"{name}.csv").exists():
            rare_events(150, 20 + seed, seed).to_csv(path, index=False)
    study = small_study(
        samplers=["undersample", "class_weight"], data={"path": folder / "*.csv", "label": "y"}
    )
    run_here(study | changes, folder / "run", write_outputs=(folder / "run").exists())
    return folder / "run"


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    run = six_sets(tmp_path_factory.mktemp("sets"))
    return run, command("report", run).stdout


def compiled(folder, document, layout):
    """The log of a document that must compile without an overfull box."""
    (folder / "trial.tex").write_text(document.replace("{article}", f"[{layout}]{{article}}"))
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "trial"], cwd=folder, capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log
    assert not re.findall("Overfull.*|Float too large.*|.*multiply.defined.*", log)
    return log


def test_many_data_sets_get_one_answer_and_few_files(many):
    run, printed = many
    assert printed.strip().startswith("Across 6 data sets, by F-measure, a tuned threshold with no sampling")
    assert "Use " not in printed
    assert {path.name for path in (run / "figures").glob("*.pdf")} == {
        f"{kind}-{topic}.pdf"
        for kind in ("critical-difference", "differences")
        for topic in ("tuning", "sampling")
    }
    assert not (run / "tables/manuscript/thresholds.tex").exists()


def test_the_tables_hold_the_runs_own_numbers(many):
    run, place = many[0], many[0] / "tables/manuscript"
    assert "| plain | 150 | 4 | 24 | 5.2 |" in (place / "datasets.md").read_text()
    results = pd.read_parquet(run / "results.parquet").query(
        "dataset == 'plain' and technique == 'f_measure'"
    )
    means = results.groupby("sampler", observed=True)["f_measure"].mean()
    cells = [rf"\textbf{{{mean:.3f}}}" if mean == means.max() else f"{mean:.3f}" for mean in means]
    assert " & ".join(["plain", *cells]) in (place / "scores-sampling.tex").read_text()


def test_python_writes_the_same_files_with_the_analysis_of_variance(many, tmp_path):
    run = open_run(shutil.copytree(many[0], tmp_path / "run"))
    shutil.rmtree(run.path / "tables/manuscript")
    place = run.write_manuscript()
    for name in ("main.tex", "methods.md", "anova.tex", "tukey.md", "classifiers.csv"):
        assert (place / name).read_text() == (many[0] / "tables/manuscript" / name).read_text()
    row = run.tables["anova"].query("measure == 'auprc' and factor == 'dataset'").iloc[0]
    text = (place / "anova.md").read_text()
    assert f"| Data set | 5 | {row['sum_sq']:.4f} | {row['mean_sq']:.4f} | {row['f_value']:.2f} |" in text
    assert text.count("are not independent") == 3


def test_the_methods_give_every_parameter_and_any_cap_on_training_rows(tmp_path):
    classifiers = {
        "linear": {"params": {"decay": 2}},
        "logistic_regression": {"grid": {"C": list(range(1, 14))}},
    }
    study = small_study(classifiers=classifiers, samplers={"smote": {"params": {"k_neighbors": 3}}})
    manifest = plan_of(study, tmp_path, rare_events()).manifest
    text = methods_paragraph(manifest)
    assert (
        "linear (Linear, batches = 500, learning_rate = 0.08, decay = 2, sparsity = 0.3, form = smooth)"
        in text
    )
    assert "smote had k_neighbors = 3" in text and "is large" not in text
    assert classifier_table(manifest)["settings"].iloc[-1] == "LogisticRegression, max_iter = 1000, C = 13"
    capped = manifest.with_arms(
        arm.model_copy(update={"recipe": arm.recipe.model_copy(update={"max_rows": 300}), "fitted_rows": 300})
        for arm in manifest.arms
    )
    assert "300 rows at most" in methods_paragraph(capped)


def test_the_methods_state_the_runs_facts_and_cite_only_what_it_used(many):
    place = many[0] / "tables/manuscript"
    text = (place / "methods.md").read_text()
    for fact in (
        "6 data sets",
        "5.0 to 6.5 negatives",
        "stratified 3-fold",
        "class weights, at 1:1",
        "seed 0",
    ):
        assert fact in text
    cited = set(re.findall(r"\\cite\{(.*?)\}", (place / "methods.tex").read_text()))
    assert cited == set(re.findall(r"@\w+\{(.*),", (place / "references.bib").read_text()))
    assert {"iman1980", "scikit-learn"} <= cited
    assert cited.isdisjoint({"chawla2002", "xgboost"})


@needs_latex
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_manuscript_compiles(many, layout):
    place = many[0] / "tables/manuscript"
    document = (place / "main.tex").read_text()
    compiled(place, document, layout)
    subprocess.run(["bibtex", "trial"], cwd=place, check=True, capture_output=True)
    compiled(place, document, layout)
    assert "undefined" not in compiled(place, document, layout)


@needs_latex
def test_the_papers_layout_fits_with_booktabs_alone(tmp_path, odd_name):
    techniques = [
        "balanced_mcc if tpr >= tnr",
        "precision if recall >= 0.8",
        "cost(fp=1, fn=2500)",
        "default",
    ]
    study = small_study(classifiers={odd_name: {"estimator": "logistic_regression"}}, techniques=techniques)
    run_here(study, tmp_path, rare_events())
    command("report", tmp_path, "--compare", "technique,ratio", "--measure", "mcc")
    place = tmp_path / "tables/manuscript"
    tables = "".join(path.read_text() for path in place.glob("*.tex") if path.stem not in ("main", "methods"))
    assert tables.count(r"\begin{table") == tables.count(r"\label{tab:") == 13  # none had to be split
    for layout in LAYOUTS:
        compiled(place, article(tables), layout)


@needs_latex
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_table_of_any_size_fits(tmp_path, layout):
    random = np.random.default_rng(0)
    letters = list("WMmw@%&<>=+~^ ilft_-.:0123456789abcdeghknopsuvxyzABCXYZ")

    def name(most):
        return "".join(random.choice(letters, random.integers(1, most))).strip() or "x"

    tables = []
    for count, (rows, columns) in enumerate([(100, 25), *random.integers(1, 9, (25, 2))]):
        cells = [
            [name(60), *(f"{value:,.3f}" for value in random.normal(0, 300, columns))] for _ in range(rows)
        ]
        headings = [name(40) for _ in range(columns + 1)]
        bold = frozenset((row, 1) for row in range(rows))
        parts = as_latex(Sheet(name(200), headings, cells, 1, str(count), bold))
        assert all(row[-1].lstrip("-") in "".join(parts) for row in cells)
        tables += [rf"{part}\clearpage" for part in parts]
    compiled(tmp_path, article("".join(tables)), layout)


@needs_latex
def test_headings_wrap_within_a_name_to_keep_a_table_whole(tmp_path):
    names = [
        "logistic_loose",
        "xgboost_shallow",
        "xgboost_deep",
        "catboost_small",
        "extra_trees_smooth",
        "best_column",
    ]
    (table,) = as_latex(Sheet("Scores.", ["Data set", *names], [["page-blocks-1-3_vs_4", *["0.500"] * 6]], 1))
    compiled(tmp_path, article(table), "12pt")


def article(body):
    return rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"


def test_a_chosen_comparison_stays_until_the_results_change(tmp_path):
    run = six_sets(tmp_path)
    with pytest.raises(InputError, match="no sampler 'smote'"):
        command("report", run, "--compare", "sampler", "--sampler", "smote")
    assert "by AUPRC" in command("report", run, "--compare", "sampler", "--measure", "auprc").stdout
    chosen = [
        run / "figures/critical-difference-sampler-auprc.pdf",
        run / "tables/manuscript/scores-sampler-auprc.tex",
    ]
    command("report", run)
    assert all(path.exists() for path in chosen)
    six_sets(tmp_path, compare=[{"by": "technique"}])
    assert not any(path.exists() for path in chosen)
    assert [path.stem for path in (run / "figures").glob("crit*.pdf")] == ["critical-difference-technique"]


def test_each_data_sets_own_files_come_on_request_and_are_then_kept_up_to_date(tmp_path):
    study = small_study(techniques="default", datasets={"a": {}, "b": {}})
    run_here(study, tmp_path, rare_events())
    command("report", tmp_path, "--all")
    assert "AUPRC, undersample" in (tmp_path / "figures/2-b-areas.svg").read_text()
    assert "logistic_regression, undersample 1:1" in (tmp_path / "figures/1-a-remedies.svg").read_text()
    run_here(study | {"ratios": "original"}, tmp_path, rare_events(), write_outputs=True)
    means = pd.read_csv(tmp_path / "tables/manuscript/thresholds.csv")
    assert means[["dataset", "ratio"]].to_numpy().tolist() == [["a", "original"], ["b", "original"]]


def test_panels_share_a_scale_that_stays_within_the_measures_range():
    def panel(values, scale=""):
        return Panel("", Axis(names=["a", "b"]), Axis(scale=scale), [Series("", [0, 1], values)])

    figure = Figure("", "", "", [panel([0.01, 0.2]), panel([0.9, 0.99]), panel([5, 15], "cost")])
    assert [one.y.span for one in figure.panels] == [(0, 1), (0, 1), pytest.approx((4.4, 15.6))]
