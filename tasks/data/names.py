"""What a column's name hints at. A hint may make the test stricter, but never easier."""

import re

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
