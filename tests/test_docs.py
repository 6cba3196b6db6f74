"""The manual's links lead somewhere, and its examples run as they are written."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from studies import ROOT, THRESHGRID

from threshgrid.threshold import MEASURES, parse

README = ROOT / "README.md"
MANUAL = [ROOT / path for path in re.findall(r"^\| \[.+\]\((docs/.+)\) \|", README.read_text("utf-8"), re.M)]
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL]

# Installs, benchmarks, and studies whose data must be downloaded.
NOT_RUN = re.compile(r"^pip install|^make bench|\b(paper|scop|remedies)\b|launch\.sh$")
# What needs SLURM or a GPU is planned, and not run.
PLANNED = {
    r"^sbatch .*launch\.sh (\S+)": r"threshgrid plan \1 --slurm",
    r"^threshgrid run (?=.*--(gpus|slurm)\b)": "threshgrid plan ",
}


def blocks(page):
    """Each fenced block's language and text."""
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "paper/README.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert sorted(MANUAL) == sorted((ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize("page", [README, *MANUAL], ids=lambda page: page.name)
def test_no_example_escapes_being_run(page):
    for language, text in blocks(page):
        assert language in ("sh", "python", "toml") or not re.search("^threshgrid [a-z]", text, re.M)
    assert not re.search(r"^    +(threshgrid|python|sbatch) [a-z]", page.read_text("utf-8"), re.M)


def test_the_listed_techniques_parse_and_every_measure_is_defined():
    page = (ROOT / "docs/study.md").read_text("utf-8")
    table = page[page.index("| You want") :].partition("\n\n")[0]
    assert len({parse(phrase) for phrase in re.findall("`(.+?)`", table)}) > 10
    assert [name for name in MEASURES if f"`{name}`" not in page] == []


def follow(page, folder, printed):
    """Runs a page's commands, and then its Python blocks as one script.

    `printed` keeps what each command printed. One that it already holds is not run again.
    """
    # With only this folder on the path, `plan --slurm` cannot reach a real scheduler.
    env = os.environ | {"PATH": str(Path(THRESHGRID).parent)}

    def run(command):
        shell = [shutil.which("bash"), "-c", command]
        done = subprocess.run(shell, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{page.name}: {command}\n{done.stdout}{done.stderr}"
        printed[command] = done.stdout + done.stderr

    for language, text in blocks(page):
        if language == "toml":
            (folder / re.match(r"# (\S+)\n", text)[1]).write_text(text, "utf-8")
        elif language == "sh":
            for command in re.sub(r"\\\n| +#.*", "", text).splitlines():
                for written, planned in PLANNED.items():
                    command = re.sub(written, planned, command)
                if not NOT_RUN.search(command) and command not in printed:
                    run(command)
    if script := [text for language, text in blocks(page) if language == "python"]:
        (folder / "page.py").write_text("\n".join(["print('The script begins.')", *script]), "utf-8")
        run("python page.py")


@pytest.mark.slow
def test_the_examples_run_in_the_order_of_the_manual(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("scop"))
    for name in ("tasks", "cluster", "threshold"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    printed = {}
    for page in [README, *MANUAL]:
        follow(page, tmp_path, printed)

    def output(words):
        return next(text for command, text in printed.items() if words in command)

    card = json.loads((tmp_path / "claims-model/card.json").read_text())
    assert card["technique"] == "expected_cost(fp=150, fn=Amount) if flagged <= 0.1"
    held_out = pd.read_csv(tmp_path / "held-out.csv")
    assert roc_auc_score(held_out["label"].str.lower() == "yes", held_out["score"]) > 0.8
    queue = pd.read_csv(tmp_path / "queue.csv")
    assert (len(queue), queue["gain"].is_monotonic_decreasing) == (5, True)
    assert "Kind = theft" in {*queue["reason_1"], *queue["reason_2"]}
    assert "promise holds" in output("check claims-model examples/claims-2026-q1.csv")
    assert re.search("broken.*Channel is 'web'.*Time to act", output("q2.csv ||"), re.S)

    assert list(pd.read_csv(tmp_path / "shop/queue.csv")["rank"]) == [1, 2, 3]
    assert "promise holds" in output("check shop/model")
    assert "#SBATCH" in output("--nodes 8")
    assert (tmp_path / "runs/quarters/tables/manuscript/main.tex").exists()

    assert output("page.py").count("The script begins.") == 1  # workers do not run it again
