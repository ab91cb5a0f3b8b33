import itertools
import sqlite3

import pytest
from ffx import FF1
from hypothesis import given
from hypothesis import strategies as st

from segment_service.core.alphabet import ALPHABETS, BASE62
from segment_service.core.ff1 import BatchFF1
from segment_service.core.shortcode import Codec
from segment_service.errors import BadInputError, ExhaustedError

KEY = bytes.fromhex("2B7E151628AED2A6ABF7158809CF4F3C")


def codec_of(alphabet, length, key=None):
    return Codec(key=key.hex() if key else "none", length=length, alphabet=alphabet)


def test_the_cipher_is_nists_ff1():
    assert FF1(KEY, radix=10).encrypt("0123456789") == "2433477484"


def test_codes_never_change():
    assert codec_of("base62", 7).encode(62**2 + 61) == "000010z"
    assert codec_of("base32", 4).encode(32**4 - 1) == "ZZZZ"
    keyed = codec_of("base62", 7, KEY)
    assert keyed.encode(1) == FF1(KEY, alphabet=BASE62.digits).encrypt("0000001") == "TE7rfXp"
    assert keyed.fingerprint == "5c509b00a8d7"


@given(
    st.sampled_from(list(ALPHABETS)), st.integers(4, 14), st.sampled_from([None, KEY]), st.data()
)
def test_code_and_id_are_inverses(alphabet, length, key, data):
    codec = codec_of(alphabet, length, key)
    id = data.draw(st.integers(0, min(codec.size, 2**63) - 1))
    code = codec.encode(id)
    assert len(code) == length
    assert codec.decode(code) == id


@pytest.mark.parametrize(("alphabet", "length"), [("base32", 3), ("base62", 2)])
def test_a_key_permutes_the_whole_space(alphabet, length):
    radix = ALPHABETS[alphabet].radix
    space, cipher = list(range(radix**length)), BatchFF1(KEY, radix, length)
    codes = cipher.encrypt(space)
    assert sorted(codes) == space == cipher.decrypt(codes)
    rises = sum(a < b for a, b in itertools.pairwise(codes))
    assert 0.45 < rises / len(space) < 0.55


@pytest.mark.parametrize("key", [None, KEY])
def test_a_used_up_length_is_exhausted(key):
    with pytest.raises(ExhaustedError, match="1,048,576 codes"):
        codec_of("base32", 4, key).for_new([32**4])


def test_base32_codes_fit_a_case_blind_unique_column():
    def insert(alphabet):
        codec = codec_of(alphabet, 4)
        database = sqlite3.connect(":memory:")
        database.execute("CREATE TABLE links (code TEXT COLLATE NOCASE UNIQUE)")
        rows = ((codec.encode(id),) for id in range(100_000))
        return database.executemany("INSERT OR IGNORE INTO links VALUES (?)", rows).rowcount

    assert insert("base32") == 100_000 > insert("base62")


def test_base32_forgives_what_people_type():
    assert codec_of("base32", 5).decode(" o-1Ilz ") == codec_of("base32", 5).decode("0111Z")


@pytest.mark.parametrize(
    ("alphabet", "length", "code"),
    [
        ("base62", 4, "abc"),
        ("base62", 4, "ab-c"),
        ("base32", 4, "000U"),
        ("base32", 4, "00ß"),
        ("base62", 12, "z" * 12),
    ],
)
def test_what_is_no_code_is_refused(alphabet, length, code):
    with pytest.raises(BadInputError):
        codec_of(alphabet, length).decode(code)
