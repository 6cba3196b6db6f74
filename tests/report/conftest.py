import numpy as np
import pytest
from studies import rare_events, run_here, small_study

from threshgrid.tasks.store.folder import RunFolder


@pytest.fixture(scope="package")
def odd_name():
    return "=<b>R&D</b> 5%_$x$|</script>"


@pytest.fixture(scope="package")
def finished(tmp_path_factory, odd_name):
    """Two data sets, with a name that means something in HTML, LaTeX, Markdown and a spreadsheet."""
    frame = rare_events().assign(region=np.resize(["north", odd_name], 600), day=np.arange(600))
    data = {"label": "y", "features": list("abcd")}
    study = small_study(
        classifiers={odd_name: {"estimator": "logistic_regression"}, "best_column": {}},
        tune_on=["fitted", "training_fold"],
        techniques=["f_measure", "precision if recall >= 0.8", "default"],
        datasets={
            "shuffled": data | {"report_by": ["region"], "note": f"Mind {odd_name}."},
            "timed": data | {"time": "day", "prevalence": 0.01},
        },
    )
    del study["data"]
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    run_here(study, folder.path, frame, write_outputs=True)
    return folder
