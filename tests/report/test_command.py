import csv
import shutil
import tomllib
from xml.etree import ElementTree

import pytest
from studies import plan_of, rare_events, run_here, small_study, write_all

from threshgrid import outputs
from threshgrid.analysis.wording import Sheet
from threshgrid.cli.study import report
from threshgrid.report.page import study_file
from threshgrid.report.typeset import as_latex, as_markdown
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study


def test_a_manuscripts_files_are_written_and_then_kept_up_to_date(tmp_path, odd_name, capsys):
    study = small_study(classifiers={odd_name: {"estimator": "logistic_regression"}}, techniques=["youden"])
    results = run_here(study, tmp_path, rare_events(), write_outputs=True)
    assert not (tmp_path / "figures").exists()
    report(tmp_path)
    assert f"Use logistic regression ({odd_name})" in capsys.readouterr().out
    assert outputs.are_current(RunFolder(tmp_path))

    tables, figures = tmp_path / "tables/manuscript", tmp_path / "figures"
    means = results.query("ratio == '1:1'")[["threshold", "tpr", "fpr"]].mean()
    for suffix, between in ((".tex", " & "), (".md", " | ")):
        row = between.join(["youden", *(f"{value:.4f}" for value in means)])
        assert row in (tables / "thresholds").with_suffix(suffix).read_text()
    for path in (tables / "verdict.csv", tables / "ranking.csv", tmp_path / "tables/thresholds.csv"):
        assert next(csv.DictReader(path.read_text().splitlines()))["classifier"] == f"'{odd_name}"
    assert odd_name in ElementTree.parse(figures / "areas.svg").getroot().itertext()
    assert (figures / "curves.pdf").read_bytes().startswith(b"%PDF")

    (figures / "mine.svg").write_text("a user's own")
    run_here(study | {"ratios": ["original"]}, tmp_path, rare_events(), write_outputs=True)
    assert "1:1" not in (tables / "thresholds.tex").read_text()
    assert not (figures / "areas.svg").exists()
    assert (figures / "mine.svg").exists()


def test_names_stay_text_in_latex_and_markdown():
    sheet = Sheet("50% & up", ["Name", "N"], [["[a_b] \\x{$} | _c_ <i>\n>= 1", "2"]], 1)
    assert r"\caption{50\% \& up}" in as_latex(sheet)[0]
    assert (
        r"{[}a\_b{]} \textbackslash{}x\{\$\} \textbar{} \_c\_ \textless{}i\textgreater{} $\geq$ 1 & 2 \\"
        in as_latex(sheet)[0]
    )
    assert r"| \[a_b\] \\x{\$} \| \_c\_ \<i> >= 1 | 2 |" in as_markdown(sheet)


def test_a_live_run_gets_only_a_page_that_never_passes_for_current(tmp_path):
    run_here(small_study(), tmp_path, rare_events())
    plan = plan_of(small_study(iterations=2), tmp_path, rare_events())
    plan.save()
    folder = plan.folder
    locks = {".lock", ".lock.holder"}
    with folder.lock():
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.name not in locks}
        report(tmp_path)
        assert all(path.stat().st_mtime_ns == written for path, written in before.items())
        added = {path.relative_to(tmp_path).parts[0] for path in set(tmp_path.rglob("*")) - set(before)}
        assert added == {*locks, "report.html", ".threshgrid"}
    preview = folder.report_path.read_text()
    assert "Unfinished run: 6 of 12 units finished" in preview
    assert "Best so far" in preview

    write_all(folder)
    assert outputs.are_current(folder)
    folder.report_path.write_text(preview)  # as if the preview had landed just after the run's own page
    assert not outputs.are_current(folder)


def test_a_preview_leaves_a_current_page_alone(finished, tmp_path):
    folder = RunFolder(shutil.copytree(finished.path, tmp_path / "copy"))
    outputs.write_preview(folder)
    assert outputs.are_current(folder)


def test_a_run_with_no_finished_unit_still_has_a_report(tmp_path, capsys):
    plan_of(small_study(), tmp_path, rare_events()).save()
    report(tmp_path)
    assert "0 of 6 units finished" in capsys.readouterr().out
    assert "no test has a result for <code>f_measure</code>" in (tmp_path / "report.html").read_text()


def test_a_folder_that_is_no_run_is_refused_and_not_created(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        report(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("name", ["paper", "demo"])
def test_the_printed_study_is_the_study(name):
    study = load_study(name)
    assert load_study(tomllib.loads(study_file(study)) | {"home": study.home}) == study


def test_the_page_has_the_analysis_of_variance_once_with_its_caveat(finished):
    page = finished.report_path.read_text()
    assert page.count('data-title="ANOVA"') == page.count("are not independent") == 1
    for row in csv.DictReader((finished.tables_path / "anova.csv").read_text().splitlines()):
        assert f">{float(row['sum_sq']):.4f}<" in page
