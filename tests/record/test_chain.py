"""The chain's format, and that no change to an export goes unnoticed."""

import json

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import example, given, settings
from hypothesis import strategies as st

from selfrag.errors import BrokenChainError
from selfrag.record import chain
from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem, sign, to_pem

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
KEYS = from_pem(to_pem([KEY.public_key()]))
SALT = bytes(range(32, 64))


def export(count=6, key=KEY):
    lines, previous, contents = [], chain.GENESIS, chain.Contents()
    for sequence in range(1, count + 1):
        text = {"question": f"Zoë {sequence}?"}
        body = {"support": sequence / 8, "commitment": chain.commitment(SALT, chain.canonical(text))}
        header = {"format": 1, "tenant": "t", "sequence": sequence, "previous_hash": previous}
        header["digest"] = chain.digest(chain.canonical(body))
        header["hash"] = previous = chain.link("t", sequence, previous, header["digest"])
        lines.append(json.dumps(header | {"body": body, "salt": SALT.hex(), "text": text}))
        contents.add(sequence, body=True, text=True)
    fields = {"tenant": "t", "sequence": count, "hash": previous, "time": "2026-01-01T00:00:00Z"}
    checkpoint = sign(key, fields | {"first_sequence": 1, "contents": contents.hex(), "whole": False})
    return [*lines, json.dumps({"format": 1, "checkpoint": checkpoint})]


def without(line, *keys):
    return json.dumps({key: value for key, value in json.loads(line).items() if key not in keys})


def test_format_1_never_changes():
    """Stored logs depend on these values. They were computed with sha256sum and openssl."""
    assert chain.canonical({"b": [1.0, 1e-7, 0.00001], "a": "é"}) == '{"a":"é","b":[1,1e-7,0.00001]}'
    assert (
        chain.link("t", 1, chain.GENESIS, chain.digest("{}"))
        == "a529fc25924c6332785f65ec2bd43558cf0fffff966c73e97e79d39917ea8c32"
    )
    assert (
        chain.commitment(b"salt", "{}") == "2a1e7d8006270f6e2b733e05d4840d126e14a012212274b8eb2ca152c1f505aa"
    )
    assert chain.signed_bytes({"sequence": 1, "signature": "x"}) == b'selfrag.checkpoint.v1\n{"sequence":1}'


def test_keys_sort_by_utf_16_and_large_numbers_take_an_exponent():
    assert (
        chain.canonical({"\uffff": 1e21, "\U0001f600": 1e20})
        == '{"\U0001f600":100000000000000000000,"\uffff":1e+21}'
    )


def test_reformatting_is_no_edit():
    lines = [json.dumps(json.loads(line), sort_keys=True, ensure_ascii=False) + "\r\n" for line in export()]
    assert verify_export([*lines, "\r\n"], KEYS).last_sequence == 6


@given(st.data())
@settings(max_examples=400)
def test_any_change_of_one_character_is_caught_at_its_event(data):
    lines = export()
    number = data.draw(st.integers(0, len(lines) - 1))
    at = data.draw(st.integers(0, len(lines[number]) - 1))
    original = lines[number]
    lines[number] = original[:at] + data.draw(st.sampled_from('01af9Ax"{,-')) + original[at + 1 :]
    try:
        if json.loads(lines[number]) == json.loads(original):
            return
    except ValueError:
        pass
    with pytest.raises(BrokenChainError, match=rf"event {number + 1}\b" if 0 < number < 6 else "event"):
        verify_export(lines, KEYS)


@given(st.permutations(range(6)))
def test_any_reordering_is_caught(order):
    lines = export()
    if list(order) != sorted(order):
        with pytest.raises(BrokenChainError, match="out of order"):
            verify_export([*(lines[at] for at in order), lines[-1]], KEYS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[1:], "event 1 is missing"),
        (lambda lines: lines[:2] + lines[3:], "event 3 is missing"),
        (lambda lines: lines[:4] + lines[-1:], "event 5 is missing: the events are cut off"),
        (lambda lines: lines[:4], "cut off after event 4"),
        (lambda lines: [*lines[:3], lines[3][:50]], "event 4 was edited or cut off"),
        (lambda lines: lines[-1:], "event 1 is missing"),
        (lambda lines: [], "no signed checkpoint"),
        (lambda lines: [*lines[:3], *lines[2:]], "event 3 is out of order or repeated"),
        (lambda lines: [*lines, lines[0]], "added after the checkpoint"),
        (lambda lines: [lines[0], without(lines[1], "salt", "text"), *lines[2:]], "removed or added"),
        (lambda lines: [lines[0], without(lines[1], "salt", "text", "body"), *lines[2:]], "removed or added"),
        (lambda lines: [lines[0], '{"note": "approved", ' + lines[1][1:], *lines[2:]], "event 2 was edited"),
        (
            lambda lines: [lines[0], '{"body": {"support": 1}, ' + lines[1][1:], *lines[2:]],
            "event 2 was edited",
        ),
        (lambda _: export(key=Ed25519PrivateKey.generate()), "not a given public key"),
    ],
)
def test_the_first_fault_is_named(change, message):
    with pytest.raises(BrokenChainError, match=message):
        verify_export(change(export()), KEYS)


def test_a_receipt_cannot_stand_in_for_the_end_of_an_export():
    lines = export()
    receipt = sign(KEY, {"tenant": "t", "sequence": 3, "hash": json.loads(lines[2])["hash"], "time": "now"})
    with pytest.raises(BrokenChainError, match="cut off after event 3"):
        verify_export([*lines[:3], json.dumps({"format": 1, "checkpoint": receipt})], KEYS)


TEXTS = st.text(st.characters(codec=None)) | st.text('"\\:,[]}-+.e01\x7f\uffff\U0001f600')
NUMBERS = st.floats() | st.floats(0, 1e-3) | st.integers() | st.integers(2**53 - 2, 2**53 + 2).map(float)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=8,
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(VALUES)
@example([True, 1.0, False, -0.0, 'a:1.0,"', ":1e-05]\\", 1e-5, 0.1234567890123456, 10.05, -1.5e300, 1e16])
@example([2**53 - 1, 1 - 2**53])
@example(-(2**53))
def test_canonical_json_is_the_reference_implementations_byte_for_byte(value):
    try:
        expected = rfc8785.dumps({"a": value}).decode()
    except ValueError:
        with pytest.raises(ValueError):
            chain.canonical({"a": value})
    else:
        assert chain.canonical({"a": value}) == expected
