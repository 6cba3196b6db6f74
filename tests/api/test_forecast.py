import inspect

import pytest
from studies import command, rare_events, run_here, small_study, write_study

import threshgrid
from threshgrid.tasks.words import duration, size


def test_plan_takes_what_run_takes():
    assert inspect.signature(threshgrid.plan).parameters == inspect.signature(threshgrid.run).parameters


def test_a_plan_prints_as_the_command_does_and_holds_its_estimates(tmp_path, capsys):
    study, out = write_study(tmp_path, small_study()), tmp_path / "run"
    found = threshgrid.plan(study, out, workers=2)
    assert capsys.readouterr() == ("", "") and not out.exists()
    assert str(found).split() == command("plan", study, "--out", out, "--workers", 2).output.split()
    assert (found.arms, found.units, found.workers) == (2, 6, 2)
    for figure in (duration(found.seconds), duration(found.cpu_seconds), size(found.disk_bytes)):
        assert figure in str(found)


def test_a_plan_counts_only_what_is_still_owed(tmp_path):
    run_here(small_study(), tmp_path, rare_events())
    assert threshgrid.plan(small_study(), tmp_path, data=rare_events(), iterations=3).units == 12


@pytest.mark.parametrize(
    ("given", "cause"), [({"label": "z"}, "'z'"), ({"label": "y", "workers": 0}, "`workers`")]
)
def test_bad_input_is_refused(given, cause):
    with pytest.raises(threshgrid.InputError, match=cause):
        threshgrid.plan(rare_events(), **given)
