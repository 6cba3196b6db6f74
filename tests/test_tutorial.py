import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score
from studies import ROOT, THRESHGRID


def follow(page, folder):
    """Runs the page's commands."""
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("scop"))
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    path = os.pathsep.join([str(Path(THRESHGRID).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_daily_job_runs_as_written(tmp_path):
    done = follow("logs.md", tmp_path)
    assert list(pd.read_csv(tmp_path / "runs/shop/queue.csv")["rank"]) == [1, 2, 3]
    assert "The promise holds" in done.stdout and "The check leaves out" in done.stderr


def test_the_tutorial_runs_as_written(tmp_path):
    for name in ("tasks", "cluster", "threshold"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user\\'s own module was imported')")
    done = follow("tutorial.md", tmp_path)
    assert "30 already done and 0 to train" in done.stderr
    card = json.loads((tmp_path / "runs/claims-model/card.json").read_text())
    assert card["technique"] == "expected_cost(fp=150, fn=Amount) if flagged <= 0.1"
    assert "Kind has a category that the model never saw in 1 row" in done.stderr
    assert "Rows are split forward in time by" in (tmp_path / "runs/claims/report.html").read_text()

    held_out = pd.read_csv(tmp_path / "runs/held-out.csv")
    assert roc_auc_score(held_out.label.str.lower() == "yes", held_out.score) > 0.8
    assert 0.08 < (held_out.decision == "yes").mean() < 0.12
    queue = pd.read_csv(tmp_path / "runs/queue.csv")
    assert (len(queue), queue.gain.is_monotonic_decreasing) == (5, True)
    assert list(queue.loc[0, ["Claim ID", "decision", "reason_1"]]) == ["C-02402", "yes", "Kind = theft"]
    assert re.search(
        "promise holds.*promise is broken.*Channel is 'web'.*Time to act", done.stdout, re.DOTALL
    )
