import pandas as pd
import pytest

from threshgrid.tasks.data.formats.files import frame_table
from threshgrid.tasks.data.labels import label_column
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.errors import InputError


def labels(counts, *settings):
    cells = [value for value, count in counts.items() for _ in range(count)]
    frame = pd.DataFrame({"x": range(len(cells)), "y": pd.array(cells, "string")})
    return label_column(frame_table(frame, FileSettings()), "y", *settings)


@pytest.mark.parametrize(("yes", "no"), [("ja", "nein"), ("OUI", "NON"), ("Sí", "No"), ("是", "否")])
def test_of_near_even_classes_the_one_that_says_yes_is_positive(yes, no):
    assert labels({yes: 56, no: 44}).positive == yes
    assert labels({yes: 90, no: 10}).positive == no


def test_near_even_classes_in_unknown_words_are_asked_about():
    assert labels({"kept": 61, "left": 39}).positive == "left"
    with pytest.raises(InputError, match=r"about equally common.*--positive\.$"):
        labels({"kept": 60, "left": 40})


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("spellings", [("Sí", "SI"), ("yes", "Y"), ("1", "true"), ("décès", "deces")])
def test_no_spelling_of_the_positive_is_advised_as_negative(spellings, is_named):
    first, second = spellings
    with pytest.raises(InputError, match=f"If '{first}' and '{second}' mean the same, write") as refusal:
        labels({"No": 80, first: 15, second: 5}, first if is_named else None, ())
    assert "negative = " not in str(refusal.value)


def test_an_empty_label_is_not_mended_by_skipping_rows():
    with pytest.raises(InputError, match=r"empty in every row\. Check that `label`"):
        labels({None: 5}, None, ())
