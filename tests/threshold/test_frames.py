import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from threshgrid.threshold import DataError, ThresholdClassifier, optimize

FOLDS = StratifiedKFold(3)
CATBOOST = {
    "iterations": 10,
    "learning_rate": 0.5,
    "verbose": False,
    "allow_writing_files": False,
    "thread_count": 1,
}


def claims(seed, rows=400):
    """The middle shop is the risky one, so its number is no amount."""
    random = np.random.default_rng(seed)
    shop, amount = random.choice([10, 20, 30], rows), random.normal(size=rows)
    y = random.random(rows) < np.where(shop == 20, 0.8, 0.03)
    gap = random.random((4, rows)) < 0.05
    columns = {
        "amount": pd.Series(amount + y).mask(gap[0]),
        "shop": pd.Series(pd.Categorical(shop)).mask(gap[1]),
        "colour": pd.Series(random.choice(["red", "green"], rows), dtype="category").mask(gap[2]),
        "items": pd.Series(random.integers(1, 5, rows), dtype="Int64").mask(gap[3]),
    }
    return pd.DataFrame(columns).set_axis(np.arange(rows)[::-1]), y


X, Y = claims(0)


def lightgbm():
    module = pytest.importorskip("lightgbm", reason="needs the dev extra")
    return module.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)


NATIVE = {
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=10),
    "categorical xgboost": lambda: XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1),
    "lightgbm": lightgbm,
}
OTHERS = {
    "logistic": LogisticRegression,
    "ridge": RidgeClassifier,
    "forest": lambda: RandomForestClassifier(10, max_depth=4, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=5, n_jobs=1),
    "catboost": lambda: CatBoostClassifier(**CATBOOST),
    "told catboost": lambda: CatBoostClassifier(cat_features=["shop", "colour"], **CATBOOST),
    "scaled": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "sampled": lambda: make_sampling_pipeline(SMOTE(random_state=0), LogisticRegression()),
}


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("name", NATIVE | OTHERS)
def test_any_estimator_takes_categories_gaps_and_new_levels(name, text):
    train = X.astype({"colour": object}) if text else X
    before = train.copy()
    model = ThresholdClassifier((NATIVE | OTHERS)[name](), cv=2).fit(train, Y)
    model = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(train, before)

    new, truth = claims(1)
    new = new.astype({"colour": train.colour.dtype})
    scores = model.decision_function(new)
    assert roc_auc_score(truth, scores) > 0.85
    # A row's score must not depend on which levels the other rows of its batch bring.
    colours = ["amber", *new.colour[1:]]
    shops = pd.Categorical([5, *new.shop[1:].astype(object)], categories=[30, 5, 20, 10])
    for colour in (colours, colours if text else pd.Categorical(colours)):
        np.testing.assert_array_equal(
            model.decision_function(new.assign(colour=colour, shop=shops))[1:], scores[1:]
        )


@pytest.mark.parametrize("name", NATIVE)
def test_an_estimator_that_reads_categories_gets_the_frame_itself(name):
    model = ThresholdClassifier(NATIVE[name](), cv=FOLDS).fit(X, Y)
    assert type(model.estimator_) is type(model.estimator)
    scores = cross_val_predict(NATIVE[name](), X, Y, cv=FOLDS, method="predict_proba")[:, 1]
    assert model.point_ == optimize(Y, scores)


def test_the_encoder_is_fitted_in_each_fold_as_a_pipeline_would_be():
    frame = X[["amount", "colour"]].astype({"colour": object})
    columns = make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), ["amount"]),
        (OneHotEncoder(handle_unknown="ignore"), ["colour"]),
    )
    pipeline = make_pipeline(columns, LogisticRegression(tol=1e-10))
    theirs = ThresholdClassifier(pipeline, cv=FOLDS).fit(frame, Y)
    ours = ThresholdClassifier(LogisticRegression(tol=1e-10), cv=FOLDS).fit(frame, Y)
    assert ours.threshold_ == pytest.approx(theirs.threshold_, abs=1e-6)
    np.testing.assert_allclose(
        ours.estimator_.predict_proba(frame), pipeline.fit(frame, Y).predict_proba(frame), atol=1e-6
    )
    assert list(ours.estimator_[0].get_feature_names_out())[:2] == ["amount", "amount is (missing)"]


@pytest.mark.parametrize("name", ["logistic", "scaled", "sampled"])
def test_a_category_of_numbers_is_no_amount(name):
    known = X.shop.notna().to_numpy()
    model = ThresholdClassifier(OTHERS[name](), "prior").fit(X.loc[known, ["shop"]], Y[known])
    assert list(model.predict(pd.DataFrame({"shop": [10, 20, 30]}))) == [False, True, False]


def test_a_pipeline_that_codes_its_own_columns_keeps_its_own_errors():
    frame = pd.DataFrame({"colour": ["only once", *["red"] * 399]})
    with pytest.raises(ValueError, match="unknown categories"):
        ThresholdClassifier(make_pipeline(OneHotEncoder(), LogisticRegression())).fit(frame, Y)


def test_weights_reach_the_estimator_behind_the_encoder():
    plain = ThresholdClassifier(LogisticRegression()).fit(X, Y)
    weighted = ThresholdClassifier(LogisticRegression()).fit(X, Y, sample_weight=1 + 9 * Y)
    assert (
        weighted.estimator_.predict_proba(X)[:, 1].mean()
        > plain.estimator_.predict_proba(X)[:, 1].mean() + 0.1
    )


def test_bad_columns_are_named():
    model = ThresholdClassifier(LogisticRegression())
    with pytest.raises(DataError, match="'filed' holds times"):
        model.fit(X.assign(filed=pd.Timestamp("2024-01-01")), Y)
    model.fit(X, Y)
    with pytest.raises(DataError, match="no column 'amount'"):
        model.predict(X.drop(columns="amount"))
    with pytest.raises(DataError, match="'amount' must hold numbers"):
        model.predict(X.assign(amount="unknown"))
