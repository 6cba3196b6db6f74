import io
import json
from xml.etree import ElementTree

from rich.table import Table
from studies import command, rare_events, run_here, small_study

from threshgrid.terminal import streams

CONTROLS = "\x1b\x9b\x07\u202e\u2066"
NAME = f"a{CONTROLS}[2Jé"


def test_the_console_prints_no_control_of_the_users_and_keeps_its_own():
    console = type(streams.stdout)(
        file=io.StringIO(), force_terminal=True, color_system="standard", markup=False
    )
    table = Table(NAME, box=None, header_style="")
    table.add_row(NAME)
    console.print(table)
    console.print(NAME, style="bold")
    printed = console.file.getvalue()
    assert "\x1b[1m" in printed
    assert set(CONTROLS).isdisjoint(printed.replace("\x1b[1m", "").replace("\x1b[0m", ""))
    assert printed.count("é") == 3


def test_no_control_reaches_the_terminal_or_a_manuscript(tmp_path):
    study = small_study(classifiers={NAME: {"estimator": "logistic_regression"}}, techniques=["youden"])
    study["datasets"] = {NAME: study.pop("data") | {"note": NAME, "report_by": "region"}}
    run_here(study, tmp_path, rare_events().assign(region=[NAME, "b"] * 300))
    texts = [command(*words, tmp_path).output for words in (["report"], ["status"], ["status", "--json"])]
    assert list(json.loads(texts[-1])["classifiers"]) == [NAME]
    files = [path for suffix in ("tex", "md", "svg", "txt") for path in tmp_path.rglob(f"*.{suffix}")]
    assert set(CONTROLS).isdisjoint("".join(texts + [path.read_text() for path in files]))
    assert "a[2Jé" in ElementTree.parse(tmp_path / "figures/areas.svg").getroot().itertext()
