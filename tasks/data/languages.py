"""The words for months, times of day and money, from Babel's copy of CLDR. English dates need no Babel."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from unicodedata import normalize

import pandas as pd

if TYPE_CHECKING:
    from babel import Locale

# What a word in a date means: a month from 1 to 12, or one of these.
FILLER, AM, PM = 0, -1, -2
Meanings = dict[str, int]
WORD = re.compile(r"(?<=\d)日|[^\d\s!-@\[-`{-~\u060c]+")  # \w lacks vowel signs, and a weekday may touch 日


def words_in(text: str) -> list[str]:
    """The words of a text in lower case and without accents. The word of "p. m." is "pm"."""
    plain = re.sub("[\u0300-\u036f]", "", normalize("NFKD", text)).casefold()
    return WORD.findall(re.sub(r"\b([ap])\. ?m\b", r"\1m", plain))


def meanings(words: Collection[str]) -> Meanings:
    """What the words mean in the language that knows the most of them. If several do, they must agree."""
    if _english().keys() >= set(words):
        return _english()
    known = [{word: one[word] for word in words if word in one} for one in _languages()]
    most = max(map(len, known))
    return _agreed(pair for one in known if len(one) == most for pair in one.items())


def is_currency(word: str) -> bool:
    """Whether it is the code of a currency in use, or its sign in its own country."""
    from babel.core import get_global

    if word in get_global("all_currencies"):
        return word in _currencies().values()
    usual = word if word.isupper() else word[:1] + word[1:].lower()  # KSh is Ksh
    return not _currency_signs().isdisjoint([word.rstrip("."), usual.rstrip(".")])


def _agreed(pairs: Iterable[tuple[str, int]]) -> Meanings:
    found: dict[str, set[int]] = {}
    for word, meaning in pairs:
        found.setdefault(word, set()).add(meaning)
    # The Spanish "mar" is both March and Tuesday.
    senses = {word: all_of - {FILLER} or all_of for word, all_of in found.items()}
    return {word: min(one) for word, one in senses.items() if len(one) == 1}


def _vocabulary(names: Iterable[tuple[str, int]]) -> Meanings:
    """The words of the names, and their abbreviations: the first letters, or as Mrz is to März."""
    whole = [
        (word, meaning if word == max(reversed(words), key=len) and not re.search(r"\d", name) else FILLER)
        for name, meaning in names
        if (words := words_in(name))  # in "de gener" one word is the month, and in "tháng 1" none is
        for word in words
    ]
    short = [(word[:end], meaning) for word, meaning in whole for end in range(3, len(word))]
    short += [(few, month) for word, month in whole if len(few := re.sub(r"\B[aeiou]", "", word)) == 3]
    return _agreed(short) | _agreed(whole)


@cache
def _english() -> Meanings:
    months = pd.date_range("2001-01-01", periods=12, freq="MS")  # which begin on every day of the week
    fillers = [*months.day_name(), "at of t st nd rd th"]
    names = [*zip(months.month_name(), months.month, strict=True), ("am", AM), ("pm", PM)]
    return _vocabulary([*names, *((word, FILLER) for word in fillers)])


def _names(locale: "Locale") -> Iterator[tuple[str, int]]:
    for context in ("format", "stand-alone"):
        for width in ("abbreviated", "wide"):
            yield from ((name, month) for month, name in locale.months[context][width].items())
            yield from ((name, FILLER) for name in locale.days[context][width].values())
    for width in ("abbreviated", "wide"):
        halves = locale.day_periods["format"][width]
        yield from ((halves.get(half, ""), meaning) for half, meaning in (("am", AM), ("pm", PM)))
    patterns = [*locale.date_formats.values(), *locale.time_formats.values(), locale.datetime_skeletons["H"]]
    yield from ((re.sub(r"%\(\w+\)s", " ", pattern.format), FILLER) for pattern in patterns)


@cache
def _languages() -> list[Meanings]:
    """Each language that is official somewhere. English fills in, as it does in many programs."""
    from babel import Locale, localedata
    from babel.core import get_global

    spoken = (pair for languages in get_global("territory_languages").values() for pair in languages.items())
    official = {code for code, use in spoken if use["official_status"] in ("official", "de_facto_official")}
    return [_english() | _vocabulary(_names(Locale.parse(one))) for one in official if localedata.exists(one)]


@cache
def _currencies() -> dict[str, str]:
    """The code of each country's own currency."""
    from babel.core import get_global
    from babel.numbers import get_territory_currencies

    countries = get_global("territory_currencies")
    return {country: codes[0] for country in countries if (codes := get_territory_currencies(country))}


@cache
def _currency_signs() -> set[str]:
    from babel import Locale, UnknownLocaleError

    signs = set()
    for country, code in _currencies().items():
        with suppress(UnknownLocaleError):
            signs.add(Locale.parse(f"und_{country}").currency_symbols.get(code, code).rstrip(".\u200f"))
    return signs
