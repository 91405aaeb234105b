import pytest

from selfrag.algorithm.policy import RANGES
from selfrag.algorithm.policy_overrides import parse_policy, resolve_policy
from selfrag.errors import InvalidInputError
from selfrag.v1.policy_pb2 import RETRIEVAL_MODE_NEVER, Policy


@pytest.mark.parametrize("mode", ["never", "NEVER", "RETRIEVAL_MODE_NEVER"])
def test_every_kind_of_field_is_read_from_text(mode):
    fields = {"retrieval_mode": mode, "beam_width": "3", "min_support": "0.25", "allow_quotes": "False"}
    assert parse_policy(fields) == Policy(
        retrieval_mode=RETRIEVAL_MODE_NEVER, beam_width=3, min_support=0.25, allow_quotes=False
    )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("beam", "3", "no field 'beam'"),
        ("beam_width", "2.5", "beam_width cannot be '2.5'"),
        ("min_support", "high", "min_support cannot be 'high'"),
        ("allow_quotes", "maybe", "allow_quotes cannot be 'maybe'"),
        ("retrieval_mode", "unspecified", "choose from adaptive, always, never"),
    ],
)
def test_a_wrong_field_is_named(name, value, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_policy({name: value})


def test_a_resolved_policy_has_every_field():
    assert len(resolve_policy(Policy(), Policy()).ListFields()) == len(Policy.DESCRIPTOR.fields)


def test_a_request_builds_on_the_servers_policy_and_can_set_zero():
    server = Policy(preset="strict", beam_width=4, max_retries=3)
    policy = resolve_policy(Policy(max_retries=0), server)
    assert (policy.preset, policy.beam_width, policy.max_retries) == ("strict", 4, 0)


def test_a_request_that_names_a_preset_starts_from_that_preset():
    policy = resolve_policy(Policy(preset="creative"), Policy(preset="strict", beam_width=7))
    assert policy == resolve_policy(Policy(), Policy(preset="creative"))


def test_a_parallel_generator_changes_only_the_default_of_early_stopping():
    assert not resolve_policy(Policy(), Policy(), parallel=True).early_stopping
    assert resolve_policy(Policy(early_stopping=True), Policy(), parallel=True).early_stopping


@pytest.mark.parametrize("name", RANGES)
def test_both_ends_of_a_range_are_allowed_and_nothing_beyond(name):
    low, high = RANGES[name]
    for value in (low, high):
        assert getattr(resolve_policy(Policy(**{name: value}), Policy()), name) == value
    for value in (low - 1, high + 1):
        with pytest.raises(InvalidInputError, match=f"{name} must be from"):
            resolve_policy(Policy(**{name: value}), Policy())


def test_nan_is_in_no_range():
    with pytest.raises(InvalidInputError, match="not nan"):
        resolve_policy(Policy(min_support=float("nan")), Policy())
