"""What each built-in learner declares must be true of its library."""

from importlib.metadata import packages_distributions

import numpy as np
import pytest
from studies import rare_events

from threshgrid.tasks.fitting.imports import import_class, parameters_of
from threshgrid.tasks.fitting.learners import build_estimator
from threshgrid.tasks.study.learners import BUILT_IN, BY_NATIVE_FORMAT

DISTRIBUTIONS = packages_distributions()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_learner_names_its_own_parameters_and_library(name):
    learner = BUILT_IN[name]
    named = {learner.thread_parameter, learner.weight_parameter, *learner.defaults} - {None}
    assert named <= parameters_of(learner.path)
    if not learner.version_path:
        assert learner.library == learner.path.partition(".")[0] == "threshgrid"
        return
    packages = {base.__module__.partition(".")[0] for base in import_class(learner.version_path).__mro__}
    installed = {name.removesuffix("-cpu") for package in packages for name in DISTRIBUTIONS.get(package, ())}
    assert learner.library in installed


@pytest.mark.parametrize("name", BY_NATIVE_FORMAT)
def test_a_native_file_gives_the_same_scores(tmp_path, name):
    learner, frame = BY_NATIVE_FORMAT[name], rare_events()
    X, path = frame.drop(columns="y").to_numpy(), tmp_path / learner.native_format.file_name
    fitted = build_estimator(learner, {"n_estimators": 3} if learner.default_trees else {}, seed=0).fit(
        X, frame.y.to_numpy()
    )
    fitted.save_model(str(path))
    loaded = learner.native_format.load(import_class(learner.path)(), path.read_bytes())
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
