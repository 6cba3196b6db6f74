"""Every setting that a refusal advises is followed to the letter."""

import re
import shlex
import tomllib

import pandas as pd
import pytest

from threshgrid.cli.options import parse_settings
from threshgrid.tasks.errors import InputError

MIXED = [0, 1, 0, 0, 0]


def labelled(*labels):
    return ("x,fraud\n" + "".join(f"{row % 2}.5,{label}\n" for row, label in enumerate(labels))).encode()


def sheets(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Column": ["x", "fraud"], "Meaning": ["size", "event"]}).to_excel(book, index=False)
        pd.DataFrame({"x": [0.5, 1.5] * 2 + [0.5], "fraud": MIXED}).to_excel(
            book, sheet_name="1.10", index=False
        )


def in_encoding(word, encoding):
    return labelled("ok", word, "ok", "ok", "ok").decode().encode(encoding), {}, encoding, word, MIXED


# The file, its settings, a word of the advice to follow, the positive class, and the labels.
CASES = {
    "no header": (labelled(*MIXED)[8:], {"label": "last"}, "false", "1", MIXED),
    "numbers as names": (b"450,700" + labelled(*MIXED)[7:], {"label": "700"}, "header_row", "1", MIXED),
    "equal names": (b"a,a\nb,c\nd,a\ne,a\n", {"label": "last", "header_row": 1}, "false", "c", [0, 1, 0, 0]),
    "sheets": (sheets, {"label": "last"}, "sheet", "1", MIXED),
    "gbk": in_encoding("欺诈", "gbk"),
    "cp932": in_encoding("不正", "cp932"),
    "cp1251": in_encoding("обман", "cp1251"),
    "cp1252": in_encoding("Betrüger", "cp1252"),
    "utf-16": in_encoding("Betrüger", "utf-16"),
    "no label": (labelled(0, 1, "", "", 0), {}, "skip_unlabelled", "1", [0, 1, 0]),
    "near-even": (labelled("cat", "dog", "dog", "cat", "dog"), {}, "dog", "dog", [0, 1, 1, 0, 1]),
    "near-even codes": (labelled("02", "03"), {}, "02", "02", [1, 0]),
    "sampled": (labelled("bad", "ok", "bad"), {"prevalence": 0.01}, "bad", "bad", [1, 0, 1]),
    "three values": (labelled("ok", "bad", "ok", "ok", "it's fine"), {}, "negative", "bad", MIXED),
    "two ways of no": (labelled("no", "no", "N", "N", "yes"), {}, "negative", "yes", [0, 0, 0, 0, 1]),
    "seven faults": (labelled(*"BACDEFG"), {"positive": "A"}, "negative", "A", [0, 1, 0, 0, 0, 0, 0]),
    "some negatives": (labelled(*"aabbccd"), {"negative": "b"}, "negative", "c", [0, 0, 0, 0, 1, 1, 0]),
}


@pytest.mark.parametrize(
    "follow",
    [tomllib.loads, lambda advice: parse_settings(shlex.split(f"--set {shlex.quote(advice)}")[1:])],
    ids=["study file", "command line"],
)
@pytest.mark.parametrize("case", CASES)
def test_the_advised_setting_gives_the_right_values(load, tmp_path, case, follow):
    content, settings, word, positive, labels = CASES[case]
    path = tmp_path / ("rows.xlsx" if callable(content) else "rows.csv")
    content(path) if callable(content) else path.write_bytes(content)
    with pytest.raises(InputError) as refusal:
        load(path, **settings)
    (advice,) = (found for found in re.findall(r"`(\w+ = [^`]+)`", str(refusal.value)) if word in found)
    dataset = load(path, **settings | follow(advice))
    assert (dataset.schema.positive, dataset.labels.tolist()) == (positive, labels)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (labelled(*MIXED).replace(b",", b":"), {"separator": ":"}),
        (
            b"x,fraud\n" * 2 + b"\n".join([b"0.5,0,a", b"1.5,1,b", *[b"0.5,0,a"] * 3]),
            {"header_row": 3, "header": False},
        ),
    ],
)
def test_a_setting_that_is_named_without_a_value(load, text, settings):
    with pytest.raises(InputError, match=f"`{next(iter(settings))}`"):
        load(text.decode())
    label = "fraud" if "separator" in settings else "column_2"
    assert load(text.decode(), label=label, **settings).labels.tolist() == MIXED
