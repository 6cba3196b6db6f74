import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threshgrid.threshold import Counts, TechniqueError, parse

CANONICAL = [
    "f_measure if tpr >= tnr",
    "balanced_mcc",
    "precision if recall >= 0.9 and fpr <= 0.00001",
    "f_beta(0.5) if 0.2 < f_beta(2) and mcc > -0.5",
    "cost(fp=5, fn=Amount) if flagged <= 0.01",
    'cost(fp="Review fee, €", fn=\'The "loss"\')',
    "prior",
    "default",
    "fixed(-1.5)",
    "fixed(0)",
    "fixed(1e-30)",
    "ghost",
    "zou",
    "zou(2)",
    "guarantee(fpr <= 0.05)",
    "guarantee(recall >= 0.9, confidence=0.99)",
]


@pytest.mark.parametrize("text", CANONICAL)
def test_an_ordinary_phrase_is_its_own_name(text):
    assert parse(text).name == text
    assert pickle.loads(pickle.dumps(parse(text))) == parse(text)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("  G-Mean  IF TPR>=TNR ", "g_mean if tpr >= tnr"),
        ("recall if flagged ≤ 1.5%", "recall if flagged <= 0.015"),
        ("COST( FN = 'Amount' , fp=5.0 )", "cost(fp=5, fn=Amount)"),
        ("f_beta(beta=2.0)", "f_beta(2)"),
        (".30", "fixed(0.3)"),
    ],
)
def test_other_spellings_get_the_same_name(text, name):
    assert parse(text).name == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found nothing"),
        ("f_mesure", "found 'f_mesure'. Did you mean 'f_measure'"),
        ("F1", "Did you mean 'f_measure'"),
        ("mcc if recal >= 0.9", "found 'recal'. Did you mean 'recall'"),
        ("mcc if recall = 0.9", "expected a comparison, found '='"),
        ("mcc if recall >= 90", "between 0 and 1"),
        ("mcc if recall >= 0,9", "found ','"),
        ("mcc if 1 >= 0", "names no measure"),
        ("mcc if tpr >= 0.9 or fpr <= 0.1", "found 'or'"),
        ("prior if tpr >= tnr", "takes no 'if'"),
        ("f_beta", r"f_beta\(2\)"),
        ("f_beta(0)", "beta must lie between"),
        ("cost(fp=5)", "expected ','"),
        ("cost(fp=5, fp=6)", "Choose from: fn"),
        ("cost(fp=-5, fn=1)", "not -5"),
        ("cost(fp=0, fn=0)", "above 0"),
        ("cost(fp=5, fn=Claim amount)", '"Claim amount"'),
        ("fixed(1e999999999)", "expected a number"),
        ("guarantee(precision >= 0.9)", "cannot be guaranteed"),
        ("guarantee(fpr >= 0.1)", "cannot be guaranteed"),
        ("guarantee(fpr <= 0)", "no sample can"),
        ("guarantee(fpr <= 0.1, confidence=0.05)", "at least 0.5"),
        ("print(1)", "found 'print'"),
        ("mcc" + " " * 300, "longer than 300"),
    ],
)
def test_errors_quote_the_bad_part(text, message):
    with pytest.raises(TechniqueError, match=message):
        parse(text)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(CANONICAL),
    st.integers(0, 50),
    st.integers(0, 3),
    st.text("01.e-%'\"(), =<aé\n", max_size=3),
)
def test_a_mistyped_phrase_is_refused_or_has_a_stable_name(text, at, removed, inserted):
    try:
        technique = parse(text[:at] + inserted + text[at + removed :])
    except TechniqueError:
        return
    assert parse(technique.name) == technique


@pytest.mark.parametrize(
    ("text", "objective", "minimizes"),
    [
        ("recall if flagged <= 0.01", "tpr", False),
        ("flagged if recall >= 0.9", "flagged", True),
        ("cost(fp=1, fn=2)", "cost", True),
        ("zou(2)", "f_beta(2)", False),
        ("ghost", "kappa", False),
        ("guarantee(fpr <= 0.05)", "tpr", False),
        ("guarantee(recall >= 0.9)", "fpr", True),
        ("prior", None, False),
        ("0.3", None, False),
    ],
)
def test_what_a_technique_is_ranked_by(text, objective, minimizes):
    assert (parse(text).objective_name, parse(text).minimizes) == (objective, minimizes)


def test_what_a_technique_needs():
    assert parse('cost(fp=Fee, fn="Claim amount")').columns == ("Fee", "Claim amount")
    assert [text for text in CANONICAL if parse(text).needs_probabilities] == ["prior"]
    assert [text for text in CANONICAL if parse(text).needs_holdout] == CANONICAL[-2:]


def test_a_guarantee_shows_its_bound_as_a_constraint():
    (bound,) = parse("guarantee(fpr <= 0.05)").constraints
    counts = Counts(tp=1, fp=[4, 5, 7], fn=1, tn=[96, 95, 93])
    assert str(bound) == "fpr <= 0.05"
    assert bound.holds(counts).tolist() == [True, True, False]
    assert bound.margin(counts) == pytest.approx([0.01, 0, -0.02])
