"""Free text as hashed n-grams of words and characters, and its score under fitted weights."""

import zlib
from base64 import b64decode, b64encode
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.numbers import SAMPLE
from threshgrid.tasks.data.table import Cells, matches

BITS = 19
BUCKETS = 2**BITS
LONGEST_RUN = 4  # characters
MAX_LENGTH = 2_000  # characters of a cell that count
CHUNK_ROWS = 2_000
MIXER = np.uint64(0x9E3779B97F4A7C15)
PROSE = "|".join(
    [
        r".*\pL[\pL\pM].* .*\pL[\pL\pM].*",  # two words
        r".*[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\pM]{4}.*",  # no spaces
        r".*\w\.\pL{2,}(/.*)?",  # an address
        r"\pL{20,}",  # a sequence
    ]
)

Hashes = NDArray[np.uint64]


def is_prose(cells: Cells) -> bool:
    """Whether values that seldom repeat are words, addresses or sequences, and not one pattern of ids."""
    sample = plain_text(cells[:: len(cells) // SAMPLE + 1])
    patterns = pc.replace_substring_regex(sample, "0+", "0").unique()
    return bool(2 * matches(sample, PROSE).sum() > len(sample) and len(patterns) > 1)


def plain_text(cells: Cells) -> Cells:
    """The text in one spelling. Every digit is 0, or a number that counts the rows could give labels away."""
    text = pc.utf8_lower(pc.utf8_normalize(pc.utf8_slice_codeunits(cells, 0, MAX_LENGTH), "NFKD"))
    text = pc.replace_substring_regex(text, r"[\s\pZ\pC]+", " ")
    return pc.replace_substring_regex(pc.utf8_trim(text, " "), r"\pN", "0")


def n_grams(cells: Cells) -> csr_array:
    """A row of length 1 for each cell, which is set in the buckets of its words, word pairs and runs."""
    # Python joins letters and their accents, which not every version of Arrow does.
    texts = [normalize("NFC", f" {text} ") if text else "" for text in plain_text(cells).to_pylist()]
    signs = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32).astype(np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), list(map(len, texts)))
    keys = np.sort(np.concatenate([*_runs(signs, owners, LONGEST_RUN), *_runs(*_words(signs, owners), 2)]))
    keys = keys[np.diff(keys, append=np.uint64(2**63)) > 0]
    counts = np.bincount((keys >> np.uint64(BITS)).astype(np.intp), minlength=len(texts))
    values = np.repeat(np.maximum(counts, 1) ** -0.5, counts).astype(np.float32)
    places = (keys % np.uint64(BUCKETS)).astype(np.int32), np.append(0, counts.cumsum()).astype(np.int32)
    return csr_array((values, *places), shape=(len(texts), BUCKETS))


def text_scores(cells: Cells, weights: NDArray[np.float32]) -> Floats:
    """Each cell's score, or NaN for a gap. `weights` has one for each bucket, and then the intercept."""
    chunks = (cells[start : start + CHUNK_ROWS] for start in range(0, len(cells), CHUNK_ROWS))
    scores = np.concatenate([np.empty(0), *(n_grams(chunk) @ weights[:-1] for chunk in chunks)])
    return np.where(np.asarray(cells.is_valid()), scores + weights[-1], np.nan)


def packed(weights: NDArray[Any]) -> str:
    """The weights as a saved model holds them. Those of a text that tells nothing are an empty string."""
    return b64encode(zlib.compress(weights.astype("<f2").tobytes(), 1)).decode() if weights.any() else ""


@lru_cache(maxsize=32)
def unpacked(stored: str) -> NDArray[np.float32]:
    content = zlib.decompress(b64decode(stored)) if stored else bytes(2 * BUCKETS + 2)
    return np.frombuffer(content, "<f2").astype(np.float32)


def _runs(items: Hashes, owners: Hashes, longest: int) -> list[Hashes]:
    """For each length, a key of owner and bucket for each run of so many items within one owner."""
    keys, hashes = [], np.zeros_like(items)
    for last in range(longest):
        ends = items[last:]
        hashes = (hashes[: len(ends)] ^ hashes[: len(ends)] >> np.uint64(29) ^ ends) * MIXER
        own = owners[last:]
        keys.append((own << np.uint64(BITS) | hashes >> np.uint64(64 - BITS))[own == owners[: len(own)]])
    return keys


def _words(signs: Hashes, owners: Hashes) -> tuple[Hashes, Hashes]:
    """A hash of each word, and its owner. Any of ASCII's signs but letters and digits ends a word."""
    inside = np.flatnonzero((signs > 127) | (signs == ord("0")) | ((signs >= ord("a")) & (signs <= ord("z"))))
    starts = np.flatnonzero(np.diff(inside, prepend=-2) > 1)
    if not len(starts):
        return signs[:0], owners[:0]
    places = np.arange(len(inside)) - np.repeat(starts, np.diff(starts, append=len(inside)))
    powers = np.cumprod(np.full(places.max() + 1, MIXER))
    return np.add.reduceat(signs[inside] * powers[places], starts), owners[inside[starts]]
