"""The notebook, run as it is written."""

import shutil

import pytest
from studies import ROOT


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
