import random

import numpy as np

from selfrag.critique.aggregator import Aggregator, probability
from selfrag.critique.refitting import Reviewed, held_out_losses, refit

PRESENT = Aggregator().coefficients


def reviews(count, truth):
    chance = random.Random(0)
    signals = [{"reader": chance.gauss(0, 3), "similarity": chance.random()} for _ in range(count)]
    return [Reviewed("quote", one, chance.random() < probability(truth(one))) for one in signals]


def test_a_signal_that_reviews_show_to_matter_gains_weight_and_other_kinds_stay():
    answers = reviews(300, lambda signals: signals["reader"])
    refitted = refit(PRESENT, answers)
    assert 0.6 < refitted.models["quote"].terms["reader"].weight < 1.2
    assert refitted.models | {"quote": None} == PRESENT.models | {"quote": None}
    assert refitted.models["quote"].terms["form_fact"] == PRESENT.models["quote"].terms["form_fact"]
    before, after = map(np.mean, held_out_losses(PRESENT, answers))
    assert after < before - 0.1


def test_reviews_that_agree_with_the_model_gain_nothing_when_held_out():
    before, after = map(np.mean, held_out_losses(PRESENT, reviews(300, PRESENT.models["quote"].log_odds)))
    assert abs(after - before) < 0.02
