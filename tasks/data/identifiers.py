"""Columns that name or count rows, going by their names and their values."""

import re

import numpy as np
from numpy.typing import NDArray

NUMBER = "id|no|nr|nbr|num|number|key|code|ref|hash|uuid|guid"
# These name an entity alone, and the things only when a word for a number follows.
PEOPLE = (
    "customer|cust|client|patient|subject|user|member|person|participant|employee|student|borrower"
    "|cardholder|policyholder|household|speaker|account|acct|machine"
)
THINGS = (
    "card|cc|policy|device|engine|unit|vehicle|asset|sensor|company|claim|case|loan|order|session|encounter"
)
ENTITY = re.compile(f"(.+ )?(({PEOPLE}|{THINGS}) ?({NUMBER})|id ?({PEOPLE}|{THINGS}))|({PEOPLE})( ?name)?|id")
SERIAL = re.compile(f"(.+ )?({NUMBER}|reference|serial|index|idx|row|unnamed)")
CODE = re.compile(
    r"(.+ )?(id|code|zip|zipcode|postcode|mcc|sku)|(merchant|store|branch|product|region)( number| no)?"
)
DIAGNOSIS = re.compile("(.+ )?(icd|diag|diagnosis)( code)?")
TIME = re.compile("(fiscal )?(year|yr|fy)|date|datetime|time|timestamp|ts|day|month|week|quarter|period|step")

FEW = 20  # values. An id with no more than this names a kind of thing
NEARLY_ALL = 0.9
MIN_REPEATS = 7  # that chance must call for, before their absence says anything
UNIFORM = 0.4  # for `is_even`, where values must be as evenly spread as counted ones
ID_DIGITS = 7
CODE_DIGITS = 5
MAX_RESTARTS = 2  # of a row counter. One that starts again more often counts hours, visits or cycles


def names_an_entity(name: str) -> bool:
    """Whether it says who a row is about, as customer and card_id do, and merchant_id does not."""
    return bool(ENTITY.fullmatch(_words(name)))


def names_a_serial(name: str) -> bool:
    """Whether it may number the rows, as ref and invoice_no do."""
    return bool(SERIAL.fullmatch(_words(name)))


def names_a_code(name: str, is_whole: bool) -> bool:
    """Whether its numbers stand for things, as in zip_code, store and diag_1, and not for amounts."""
    words = _words(name)
    is_code = DIAGNOSIS.fullmatch(words) or (is_whole and CODE.fullmatch(words))
    return bool(is_code) and {"of", "at", "to"}.isdisjoint(words.split())  # as in lines_of_code


def names_time(name: str) -> bool:
    """Whether it is a word for the time and nothing else, as year is, and year_built is not."""
    return bool(TIME.fullmatch(_words(name)))


def _words(name: str) -> str:
    """The name's words in lower case, whether signs or capitals part them."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def named_as_id(name: str, distinct: int, rows: int) -> bool:
    """Whether the name says id, and there are enough values to believe it."""
    if names_an_entity(name):
        return distinct > FEW or distinct == rows
    return names_a_serial(name) and distinct >= NEARLY_ALL * rows


def text_is_id(name: str, distinct: int, rows: int) -> bool:
    """Whether text or codes are named as an id, or seldom repeat. Merchants and postcodes may be rarer."""
    most = NEARLY_ALL * rows if names_a_code(name, True) and not names_a_serial(name) else rows / 2
    return named_as_id(name, distinct, rows) or distinct > max(FEW, most) or distinct == rows >= FEW / 2


def numbers_are_id(name: str, values: NDArray[np.float64]) -> bool:
    """Whether whole numbers are named as an id, count the rows in some order, or were issued as ids are."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if named_as_id(name, len(distinct), len(known)) or _were_issued(distinct, len(known)):
        return True
    return len(distinct) >= FEW / 2 and (_counts_rows(known) or _is_packed(distinct, len(known)))


def numbers_are_codes(values: NDArray[np.float64]) -> bool:
    """Whether a column has a few long numbers over and over, as one of postcodes does."""
    if len(np.unique(values[:1000])) > FEW + 1:
        return False
    distinct = np.unique(values[~np.isnan(values)])
    return 2 < len(distinct) <= min(FEW, len(values) / 5) and _have_one_width(distinct, CODE_DIGITS)


def are_whole(values: NDArray[np.float64]) -> bool:
    return all(np.array_equal(part, np.rint(part), equal_nan=True) for part in (values[:100], values))


def is_even(values: NDArray[np.float64], middle: float = 1 / 3) -> bool:
    """Whether values are spread as times and ids are, and not heaped up as measurements are.

    The middle half of them must take that share of their range. It takes 0.5 if they are uniform, and 0.29 if
    they are normal.
    """
    low, first, third, high = np.nanquantile(values, [0.01, 0.25, 0.75, 0.99])
    return bool(third - first >= middle * (high - low))


def _were_issued(distinct: NDArray[np.float64], rows: int) -> bool:
    """Whether long numbers lie evenly, and either repeat or are too long for amounts."""
    if len(distinct) <= FEW or not (_have_one_width(distinct, ID_DIGITS) and is_even(distinct, UNIFORM)):
        return False
    return bool(len(distinct) < NEARLY_ALL * rows or distinct[0] >= 1e8)


def _have_one_width(distinct: NDArray[np.float64], least: int) -> bool:
    """Whether all are whole, of one length, and not mostly round, as prices are."""
    if distinct[0] < 10 ** (least - 1) or not are_whole(distinct):
        return False
    return bool(
        int(np.log10(distinct[0])) == int(np.log10(distinct[-1])) and (distinct % 10 == 0).mean() < 0.7
    )


def _counts_rows(values: NDArray[np.float64]) -> bool:
    """Whether the values go in even steps, as a counter's do and a sorted amount's do not."""
    steps = np.diff(values)
    moves = steps[steps != 0]
    step = np.median(moves[:: len(moves) // 1000 + 1])
    if 2 * len(moves) < len(steps) or (moves == step).mean() < NEARLY_ALL:
        return False
    return bool((steps * step < 0).sum() <= MAX_RESTARTS)


def _is_packed(distinct: NDArray[np.float64], rows: int) -> bool:
    """Whether the values lie so close that measured ones would have repeated far more often."""
    by_chance = len(distinct) * np.log(2) / 2 / np.median(np.diff(distinct))
    return bool(by_chance >= MIN_REPEATS and 3 * (rows - len(distinct)) <= by_chance)
