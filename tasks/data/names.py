"""What a column's name says about it."""

import re

# These name an entity alone, and those below only when a word for a number follows.
PEOPLE = (
    "customer|cust|client|patient|subject|user|member|person|participant|employee|student|borrower"
    "|cardholder|policyholder|household|speaker|account|acct|machine"
)
THINGS = (
    "card|cc|policy|device|engine|unit|vehicle|asset|equipment|sensor|serial|turbine|driver|player|company"
    "|firm|family|claim|case|loan|order|session|visit(?=id|key|code)|encounter|animal"
)
NUMBER = "id|no|nr|nbr|num|number|key|code|ref|hash|uuid|guid"
ENTITY = re.compile(f"({PEOPLE})(name)?|id|mrn|ssn|vin|iban|email")
ENTITY_ID = re.compile(f"({PEOPLE}|{THINGS})({NUMBER})|id({PEOPLE}|{THINGS})")

CATEGORY = re.compile(
    "merchant|store|shop|seller|vendor|supplier|retailer|branch|product|sku|item|mcc|category|type|model"
    "|brand|make|postcode|postal|post|zip|zipcode|city|town|county|district|region|state|country|diagnosis"
    "|diag|icd"
)
CODE = re.compile(
    r"(?:.+ )?(?:id|code|cd)|id .+"
    r"|(?:(?!n |num |number |count |avg |mean |distance )\w+ )?"
    r"(?:zip|zipcode|postcode|postalcode|plz|icd|mcc|sku|naics|fips|drg|cpt)"
    r"|(?:(?:primary|secondary|main) )?(?:diagnosis|diag)"
    r"|(?:merchant|store|shop|seller|vendor|supplier|branch|product|category|city|county|district|region|state"
    r"|country) ?(?:id|code|no|nr|nbr|number)?"
)
DECIMAL_CODE = re.compile("id|code|icd|diagnosis|diag")
CYCLE = re.compile("cycles?|hours?|minutes?|seconds?|visit|trial")
MOMENT = re.compile(
    ".*date|.*stamp|datetime|time|when|t|ts|dt|years?|yr|fy|quarter|month|week|days?|period|step|epoch"
)
EVENT = re.compile(
    "(transaction|trans|txn|tx|order|ordered|claim|filed|filing|created|event|visit|admission|admitted|report"
    "|reported|record|recorded|purchase|payment|observed|observation|application|applied|submitted|sale"
    "|booking|invoice|incident|accident|posted|received|logged|measured|sample|reading|fiscal|calendar)?"
    "(date|datetime|time|timestamp|ts|dt|when|year|yr|fy|quarter|month|week|day|period|step|epoch)?"
)
FILLER = re.compile("at|on|of|the|utc|local|unix|no|nr|num|number|id|index|key")
BIRTH = re.compile("birth.*|.*birth|born|dob|yob|age")
TRAIT = re.compile(
    "expir.*|signup|sign|joined|join|opened|open|opening|registered|registration"
    "|hire|hired|built|manufactur.*|install.*|founded|since|ago|model|issued|licen[cs]ed?|tenure"
    "|amount|amt|price|value|cost|fee|income|salary|balance|limit|total|score|rating|size|weight|height"
    "|length|duration|distance|count|rate|ratio|bmi|dose|fico"
)
OWNER = re.compile("account|customer|member|policy|card|last|first|previous")


def words(name: str) -> list[str]:
    """The name's words in lower case, whether signs or capitals part them."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def names_an_entity(name: str) -> bool:
    """Whether it says who a row is about, as customer and card_id do, and merchant_id does not."""
    parts = words(name)
    endings = ("".join(parts[start:]) for start in range(len(parts)))
    return bool(ENTITY.fullmatch("".join(parts)) or any(map(ENTITY_ID.fullmatch, endings)))


def names_a_category(name: str) -> bool:
    """Whether it names values that new rows will have too, as merchant and postcode do."""
    return _has(CATEGORY, name)


def names_a_code(name: str, is_whole: bool) -> bool:
    """Whether its numbers stand for things, as in zip_code, store and diag_1, and not for amounts."""
    parts = words(name)
    is_code = CODE.fullmatch(" ".join(parts)) and "of" not in parts and not names_time(name)
    return bool(is_code and (is_whole or DECIMAL_CODE.fullmatch(parts[-1])))


def names_a_cycle(name: str) -> bool:
    """Whether it counts something about the row, again and again, as hour, cycle and age do."""
    return _has(CYCLE, name) or names_time(name) or names_a_trait(name)


def names_time(name: str) -> bool:
    return _has(MOMENT, name)


def names_a_date(name: str) -> bool:
    return not {"date", "datetime", "timestamp"}.isdisjoint(words(name))


def names_an_event(name: str) -> bool:
    """Whether it says when the row happened and nothing else, as year, filed and created_at do."""
    parts = [word for word in words(name) if not FILLER.fullmatch(word)]
    return bool(parts) and all(map(EVENT.fullmatch, parts))


def names_a_trait(name: str) -> bool:
    """Whether it describes the row's subject, as birth_date, year_built and amount do."""
    return _has(TRAIT, name) or names_a_birth(name)


def names_a_birth(name: str) -> bool:
    return _has(BIRTH, name)


def names_a_subjects_date(name: str) -> bool:
    """Whether its dates would be about the row's subject, as in account_created and last_visit."""
    return _has(OWNER, name)


def _has(kind: re.Pattern[str], name: str) -> bool:
    return any(map(kind.fullmatch, words(name)))
