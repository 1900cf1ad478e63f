from itertools import product

import numpy as np

from cktune.service.search.surrogate import Surrogate

NUMBERS = np.array(list(product((1, 2, 3, 4, 6, 8), repeat=4)))


def test_it_learns_which_parameter_matters():
    truth = np.log2(NUMBERS[:, 2]) ** 2
    truth -= truth.mean()
    known = list(np.random.default_rng(0).choice(len(NUMBERS), 20, replace=False))
    surrogate = Surrogate(NUMBERS)
    errors = [abs(surrogate.predict(known, truth[known], [])[0] - truth).mean() for _ in range(10)]
    assert errors[-1] < 0.8 * errors[0] and errors[-1] < truth.std() / 4


def test_a_pending_candidate_is_no_longer_uncertain():
    mean, deviation = Surrogate(NUMBERS).predict([], np.zeros(0), [5])
    assert not mean.any() and deviation.argmin() == 5 and deviation[5] < deviation.max() / 5


def test_candidates_that_do_not_differ_get_one_answer():
    mean, deviation = Surrogate(np.ones((3, 2), int)).predict([0], np.zeros(1), [])
    assert len(set(mean)) == len(set(deviation)) == 1
