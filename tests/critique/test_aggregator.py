import json

import pytest

from selfrag.critique.aggregator import KINDS, Aggregator, log_odds, probability
from selfrag.errors import InvalidInputError

TERMS = {"reader": {"mean": 1, "weight": 2}, "reader*overlap": {"mean": 0, "weight": 10}}
MODELS = {kind: {"intercept": 0.5, "terms": TERMS} for kind in KINDS}


def written(tmp_path, **content):
    (path := tmp_path / "ours.json").write_text(json.dumps({"version": 1, "models": MODELS} | content))
    return path


@pytest.mark.parametrize(
    ("signals", "expected"),
    [({}, 0.5), ({"reader": 3}, 4.5), ({"reader": 3, "overlap": 0.1, "other": 9}, 7.5)],
)
def test_a_term_counts_from_its_mean_and_a_missing_one_does_not_count(tmp_path, signals, expected):
    assert Aggregator(written(tmp_path)).log_odds("quote", signals) == pytest.approx(expected)


def test_other_coefficients_have_another_identity(tmp_path):
    first = Aggregator(written(tmp_path)).identity
    second = Aggregator(written(tmp_path, models=MODELS | {"quote": {"intercept": 0, "terms": {}}})).identity
    assert first != second
    assert first.startswith("ours@")


@pytest.mark.parametrize(
    ("content", "cause"), [({"version": 2}, "version"), ({"models": {}}, "one for each of sentence")]
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Aggregator(written(tmp_path, **content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match=r"absent\.json"):
        Aggregator(tmp_path / "absent.json")


def test_certainty_has_finite_log_odds():
    assert [probability(log_odds(share)) for share in (0, 0.3, 1)] == pytest.approx([0, 0.3, 1], abs=1e-5)
