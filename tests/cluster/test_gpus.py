"""Studies that ask for GPUs, on a machine that is shown none."""

import json

import pytest
from distributed import Client, LocalCluster
from routes import MIXED, routes_on
from studies import command, environment, plan_of, rare_events, run_here, small_study, threshgrid, write_study

from threshgrid import InputError, RunStopped, open_run, run
from threshgrid.cluster.local import local_pool
from threshgrid.request import request_run
from threshgrid.tasks.fitting import learners
from threshgrid.tasks.fitting.learners import build_estimator, learner_for

FRAME = rare_events()
TREES = {"xgboost": {"params": {"n_estimators": 5}}}


def arms_of(tmp_path, count, classifiers):
    study = small_study(classifiers=classifiers, ratios=["original"], slurm={"gpus": count})
    return {arm.classifier: arm for arm in plan_of(study, tmp_path, FRAME).manifest.arms}


def test_the_device_is_part_of_the_identity_of_boosters_alone(tmp_path):
    kept = {"estimator": "xgboost", "params": {"device": "cpu"}}
    classifiers = {"xgboost": {}, "catboost_small": {}, "lightgbm": {}, "kept": kept}
    none, one, two = (arms_of(tmp_path, count, classifiers) for count in range(3))
    moved = {name for name in classifiers if none[name].recipe.key != one[name].recipe.key}
    assert moved == {"xgboost", "catboost_small"} and one == two
    assert one["xgboost"].recipe.on_cpu().key == none["xgboost"].recipe.key

    parts = (one[name].recipe.learner for name in ("xgboost", "catboost_small"))
    xgboost, catboost = (build_estimator(learner_for(part), part.params, 0).get_params() for part in parts)
    assert (xgboost["device"], catboost["task_type"], "rsm" in catboost) == ("cuda", "GPU", False)


@pytest.mark.parametrize(
    ("count", "classifiers", "message"),
    [
        (1, ["lightgbm"], "Only XGBoost and CatBoost can use a GPU"),
        (0, {"xgboost": {"params": {"device": "cuda"}}}, "Ask for one with --gpus 1"),
        (1, {"catboost": {"params": {"model_shrink_rate": 0.1}}}, "refuses its params on a GPU"),
        (1, {"catboost": {"params": {"subsample": 0.5}}}, "refuses its params on a GPU"),
        (17, ["xgboost"], "Each of 17 GPUs needs a process"),
    ],
)
def test_what_cannot_run_on_a_gpu_is_refused_by_the_plan(tmp_path, count, classifiers, message):
    with pytest.raises(InputError, match=message):
        arms_of(tmp_path, count, classifiers)


def test_a_gpu_study_is_planned_with_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr("threshgrid.tasks.planning.pilot.MIN_SECONDS", 0)
    study = write_study(tmp_path, small_study(classifiers={"catboost": {"params": {"iterations": 5}}}))
    assert "GPUs will fit 6 units" in command("plan", study, "--gpus", 1, "--out", tmp_path / "run").stdout


def test_each_gpu_has_one_worker_and_the_other_units_keep_the_rest(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b,GPU-c")
    plan = plan_of(small_study(**MIXED, slurm={"gpus": 2}), tmp_path, FRAME)
    plan.save()
    with local_pool(3, gpus=2) as pool:
        on_gpus, on_cores = routes_on(pool, plan)
    assert set(zip(on_gpus.worker, on_gpus.visible, strict=True)) == {("0", "GPU-a"), ("1", "GPU-b")}
    assert "2" in set(on_cores.worker)


@pytest.mark.parametrize("name", ["xgboost", "catboost"])
def test_a_worker_with_no_gpu_stops_the_run_and_fits_nothing(tmp_path, name):
    study, out = write_study(tmp_path, small_study(classifiers=[name])), tmp_path / "run"
    hidden = environment(CUDA_VISIBLE_DEVICES="")
    ended = threshgrid("run", study, "--gpus", 1, "--workers", 1, "--out", out, env=hidden)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    assert "A worker cannot fit on a GPU, because" in ended.stderr
    assert open_run(out).tally.done == 0


def test_a_cluster_that_declares_no_gpu_is_told_how_to(tmp_path):
    alone = {"n_workers": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**alone, worker_dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(RunStopped, match="the resource GPU=1"),
    ):
        run(small_study(classifiers=TREES), tmp_path, client, data=FRAME, gpus=1)


@pytest.mark.filterwarnings("ignore:.*GPU")
def test_a_gpu_run_keeps_its_device_and_is_saved_on_a_machine_with_none(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(learners, "_fault", lambda _: None)  # so XGBoost's own fallback stands in for a GPU
    run_here(small_study(classifiers=TREES, slurm={"gpus": 1}), tmp_path, FRAME, write_outputs=True)
    assert len(request_run(tmp_path).plan().backlog) == 0
    with pytest.raises(InputError, match="a GPU or the CPU"):
        request_run(tmp_path, slurm_changes={"gpus": 0}).plan()
    booster = open_run(tmp_path).fit().estimator
    assert booster.get_params()["device"] == "cpu" and not caplog.text
    assert json.loads(booster.get_booster().save_config())["learner"]["generic_param"]["device"] == "cpu"

    monkeypatch.setattr(learners, "_fault", lambda _: "there is none")
    assert open_run(tmp_path).fit().predict(FRAME).decision.any()
    assert "but this fit uses the CPU, because there is none" in caplog.text
