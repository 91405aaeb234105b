import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from selfrag.algorithm.policy import Policy
from selfrag.evaluation.fitting import Tally, Trial, best, fixed_sequence_test, questions_needed
from selfrag.evaluation.intervals import (
    Estimate,
    bootstrap,
    lower_bound,
    proportion,
    proportion_difference,
    upper_bound,
)
from selfrag.evaluation.report import table
from selfrag.evaluation.thresholds import candidate_policies, distance

SHARES = st.floats(0, 1)
COUNTS = st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(COUNTS)
def test_a_share_of_zeros_and_ones_has_wilsons_interval(counts):
    events, trials = counts
    ours = proportion([1] * events + [0] * (trials - events))
    assert (ours.low, ours.high) == pytest.approx(stats.binomtest(*counts).proportion_ci(method="wilson"))


@given(st.lists(st.tuples(SHARES, SHARES), min_size=1))
def test_an_interval_holds_its_estimate_and_mirrors_when_the_sides_swap(both):
    ours, theirs = zip(*both, strict=True)
    one, gap, back = (
        proportion(ours),
        proportion_difference(ours, theirs),
        proportion_difference(theirs, ours),
    )
    assert 0 <= one.low <= one.value <= one.high <= 1
    assert -1 <= gap.low <= gap.value <= gap.high <= 1
    assert (gap.low, gap.high) == pytest.approx((-back.high, -back.low))
    assert one.low < one.high and gap.low < gap.high


@pytest.mark.parametrize(
    ("questions", "only_ours", "only_theirs"), [(15, 0.3, 0.02), (40, 0.02, 0), (100, 0.2, 0.2)]
)
def test_a_paired_interval_covers_the_true_difference(questions, only_ours, only_theirs):
    random, covered = np.random.default_rng(0), 0
    for a, b, same in random.multinomial(
        questions, [only_ours, only_theirs, 1 - only_ours - only_theirs], 1000
    ):
        gap = proportion_difference([1] * a + [0] * b + [1] * same, [0] * a + [1] * b + [1] * same)
        covered += gap.low <= only_ours - only_theirs <= gap.high
    assert covered >= 930


def test_pairing_finds_a_difference_that_the_separate_intervals_hide():
    ours, theirs = [1] * 60 + [0] * 40, [1] * 50 + [0] * 50
    assert proportion(ours).low < proportion(theirs).high and proportion_difference(ours, theirs).low > 0
    seconds = np.random.default_rng(0).lognormal(size=50)
    gap = bootstrap(np.median, seconds + 0.01, seconds)
    assert (gap.low, gap.high) == pytest.approx((0.01, 0.01))


def test_the_bootstrap_of_one_question_is_that_questions_value():
    assert bootstrap(np.median, [3.0], [1.0]) == Estimate(2, 2, 2, questions=1)


def test_the_bootstrap_is_seeded_and_agrees_with_theory():
    values = np.random.default_rng(0).normal(size=200)
    found = bootstrap(np.mean, values)
    assert found == bootstrap(np.mean, values)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=0.015
    )


@given(st.integers(1, 100), SHARES, st.floats(0.001, 0.5))
def test_a_bound_misses_the_true_rate_no_more_often_than_it_says(trials, rate, alpha):
    chances = stats.binom.pmf(range(trials + 1), trials, round(rate, 6))
    assert (
        sum(p for k, p in enumerate(chances) if upper_bound(k, trials, alpha) < round(rate, 6))
        <= alpha + 1e-9
    )
    assert (
        sum(p for k, p in enumerate(chances) if lower_bound(k, trials, alpha) > round(rate, 6))
        <= alpha + 1e-9
    )


@given(st.floats(0.001, 0.5), st.floats(0.001, 0.2))
def test_the_fewest_questions_are_enough_and_one_fewer_is_not(target, alpha):
    needed = questions_needed(0, target, alpha)
    assert upper_bound(0, needed, alpha) <= target < upper_bound(0, needed - 1, alpha) + 1e-12


def test_the_chosen_policy_rarely_breaks_the_target_though_many_are_tried():
    """A policy is a number. It answers that fraction of the questions, and 30% of its answers are wrong."""
    random, levels, broken, coverage = np.random.default_rng(0), np.arange(1, 21) / 20, 0, []
    for _ in range(400):
        scores, wrong = random.random(200), random.random(200) < 0.3

        def tally(policy, scores=scores, wrong=wrong):
            answered = scores < policy
            return Tally(200, (answered & ~wrong).sum(), (answered & wrong).sum())

        trials = fixed_sequence_test(list(levels), tally, 0.1, 0.05)
        coverage.append(best((trial for trial in trials if trial.passed), lambda policy: -policy).policy)
        broken += 0.3 * coverage[-1] > 0.1
    assert broken <= 0.05 * 400
    assert np.mean(coverage) > 0.18  # A third is the most that meets the target.


@pytest.mark.parametrize(("questions", "verdict"), [(1, ""), (5, ""), (6, "worse")])
def test_a_few_slower_answers_are_not_marked_worse(questions, verdict):
    seconds = {"value": 1, "low": 1, "high": 1, "questions": questions}
    measures = {"median_seconds": dict.fromkeys(("self_rag", "plain", "difference"), seconds)}
    assert [line.verdict for line in table({"k": 5, "measures": measures})] == [verdict]


def test_where_no_policy_does_better_the_starting_policy_stays():
    trials = [Trial(policy, Tally(50, 40, 0), 0.05, True) for policy in candidate_policies(Policy())]
    assert best(trials, lambda policy: distance(Policy(), policy)).policy == Policy()


def test_a_drafts_candidate_policies_never_lower_its_support():
    base = Policy(draft=True)
    policies = candidate_policies(base)
    assert (policies[0].min_support, policies[-1]) == (0.995, base)
