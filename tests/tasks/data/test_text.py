"""Which columns are text, and their n-grams."""

import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threshgrid.tasks.data.text import n_grams
from threshgrid.tasks.errors import InputError

RANDOM = np.random.default_rng(0)


def strings(signs, length):
    return ["".join(RANDOM.choice(list(signs), length)) for _ in range(60)]


@pytest.mark.parametrize(
    "cells",
    [
        [f"paid {word} today" for word in strings("abcdefgh", 5)],
        [f"оплата {word}" for word in strings("абвгде", 5)],
        strings("欺诈交易正常客户", 8),
        [f"{word}@mail.org" for word in strings("abcdefgh", 5)],
        strings("ACDEFGHIKLMNPQRSTVWY", 80),
    ],
)
def test_words_addresses_and_sequences_are_text_unless_set_aside(load, claims, cells):
    assert load(claims.assign(x=cells)).schema.columns[-1].kind == "text"
    assert "x" not in load(claims.assign(x=cells), ids="x").schema.sources


@pytest.mark.parametrize(
    "cells",
    [
        [str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(60)],
        [f"Claim number {number}" for number in RANDOM.permutation(60)],
        strings("ABCDEFGH", 6),
    ],
)
def test_ids_stay_out_unless_named_as_text(load, claims, cells):
    assert "x" not in load(claims.assign(x=cells)).schema.sources
    assert load(claims.assign(x=cells), text="X").schema.columns[-1].kind == "text"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("abé語 .7", max_size=12), min_size=1, max_size=4))
def test_two_texts_share_the_n_grams_that_a_plain_loop_finds(texts):
    def grams(text):
        text = " ".join(text.replace("7", "0").split())
        words, padded = re.findall(r"\w+", text), f" {text} " if text else ""
        runs = {padded[at : at + size] for size in range(1, 5) for at in range(len(padded) - size + 1)}
        return runs | {tuple(words[at : at + size]) for size in (1, 2) for at in range(len(words) - size + 1)}

    found = (n_grams(pa.array(texts)) > 0).astype(int)
    expected = [[len(grams(one) & grams(other)) for other in texts] for one in texts]
    np.testing.assert_allclose((found @ found.T).toarray(), expected, atol=1)  # two may share a bucket


def test_case_spacing_and_the_form_of_an_accent_do_not_count():
    grams = n_grams(pa.array(["Café  NOIR 12", "cafe\u0301\nnoir 98 "]))
    assert (grams[[0]] != grams[[1]]).nnz == 0


def test_a_text_may_have_lines_and_commas_but_a_stray_quote_is_refused(load, claims):
    notes = [f"Dear all,\nthe {word}, as said, is late,,,,,,,\nyours" for word in strings("abcdefgh", 5)]
    assert len(load(claims.assign(note=notes).to_csv(index=False)).labels) == 60
    stray = (
        pd.Series(strings("abc", 2)).mask(claims.index == 3, "QUOTEbig").mask(claims.index == 9, "12QUOTE")
    )
    with pytest.raises(InputError, match="quot"):
        load(claims.assign(note=stray).to_csv(index=False).replace("QUOTE", '"'))
