"""What an estimator takes and gives. scikit-learn is slow to import, so it is imported only where needed."""

import inspect
from contextlib import suppress
from typing import Any


def weight_keyword(estimator: Any) -> str | None:
    """The keyword by which `fit` takes row weights, or None.

    A pipeline passes them to its last step, unless it has a sampler, after which they match no rows.
    """
    if "sample_weight" in inspect.signature(estimator.fit).parameters:
        return "sample_weight"
    *before, (name, last) = getattr(estimator, "steps", [(None, None)])
    keyword = hasattr(last, "fit") and weight_keyword(last)
    if not keyword or any(hasattr(step, "fit_resample") for _, step in before):
        return None
    from sklearn import get_config

    return "sample_weight" if get_config()["enable_metadata_routing"] else f"{name}__{keyword}"


def backward_scores(estimator: Any) -> str | None:
    """The refusal of an outlier detector, bare or within a pipeline or a search. None for any other."""
    if hasattr(estimator, "predict_proba"):
        return None
    from sklearn.base import is_outlier_detector

    with suppress(AttributeError):  # it has none of scikit-learn's tags
        if is_outlier_detector(estimator):
            name = type(getattr(estimator, "steps", [(None, estimator)])[-1][1]).__name__
            return (
                f"{name} is an outlier detector, which gives outliers its lowest scores, but the highest "
                "scores are flagged. Leave it out, or wrap it in a classifier of your own whose "
                "decision_function returns the detector's with a minus sign."
            )
    return None
