"""The Python page and the notebook, run as they are written."""

import re
import shutil
import subprocess
import sys

import pytest
from studies import ROOT


def test_the_python_page_runs_as_a_plain_script_beside_the_users_own_modules(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in ("tasks", "cluster", "threshold"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "script.py").write_text("\n".join(["print('begun')", *blocks, "assert len(alerts)"]))
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("begun") == 1
    assert "Flag a row when" in done.stdout
    assert "already done and 0 to train" in done.stderr


def test_the_notebook_runs_and_shows_a_bar_and_the_verdict(tmp_path):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    notebook = nbformat.read(folder / "claims.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert '<progress value="30" max="30">' in shown
    assert "<h3>Use " in shown
    assert "<th>decision</th>" in shown
