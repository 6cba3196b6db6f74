import shutil

import numpy as np
import pytest
from studies import rare_events, run_here, small_study

from threshgrid.tasks.store.folder import RunFolder

# The headless shell takes half the processor time of the whole browser.
CHROMIUM = (
    shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser")
)
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
]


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


@pytest.fixture(scope="package")
def costly(tmp_path_factory):
    """A threshold on the gain, weighted rows, huge scores of both signs, and a table of over 300 rows."""
    frame = rare_events(900, 150).assign(
        a=lambda rows: rows["a"] * 1e9,
        amount=np.resize([50, 120, 500], 900),
        weight=2 + np.sin(np.arange(900)),
        shop=np.resize([f"{number}-1" for number in range(1, 29)], 900),
    )
    study = small_study(
        classifiers={"huge": {"estimator": "estimators.WeighedColumn"}, "best_column": {}},
        techniques=["expected_cost(fp=20, fn=amount)", "f_measure", "youden"],
        data={"label": "y", "features": list("abcd"), "weight": "weight", "report_by": ["shop"]},
    )
    folder = RunFolder(tmp_path_factory.mktemp("costly"))
    run_here(study, folder.path, frame, write_outputs=True)
    return folder


@pytest.fixture(scope="module")  # no longer, as Playwright holds this thread's event loop meanwhile
def playwright():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def browser(playwright):
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    launched = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
    yield launched
    launched.close()


@pytest.fixture
def open_page(browser):
    """Opens a file in Chromium. The test fails if the page logs anything or asks for anything else."""
    context, logged, requested, opened = browser.new_context(offline=True), [], set(), set()
    context.on("console", lambda message: logged.append(message.text))
    context.on("weberror", lambda error: logged.append(error.error))
    context.on("request", lambda request: requested.add(request.url.partition("#")[0]))

    def open_page(path, width=1280, address=""):
        page = context.new_page()
        page.set_default_timeout(15_000)
        page.set_viewport_size({"width": width, "height": 800})
        opened.add(path.as_uri())
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    context.close()
    assert logged == []
    assert requested == opened


@pytest.fixture
def page(open_page, finished):
    """The finished run's page, on the data set `shuffled`."""
    return open_page(finished.report_path, address="#dataset=shuffled")
