"""The one accumulator behind evaluate, reports and tuning, against scikit-learn's metrics."""

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.metrics import accuracy_score, f1_score, log_loss

from manyclass._prediction.metrics import Metrics, label_ranks
from manyclass._prediction.ranking import UNKNOWN

RNG = np.random.default_rng(0)
SCORES = RNG.integers(0, 3, (300, 6)).astype(float)  # Most rows have ties.
CODES, WEIGHTS = RNG.integers(0, 5, 300), RNG.random(300)  # The last class is only predicted.


def test_both_tie_rules_agree_with_a_sort():
    codes = np.append(CODES[:-1], UNKNOWN)
    for loses_ties in (False, True):
        expected = [
            1 + sorted(range(6), key=lambda j: (-row[j], loses_ties and j == code)).index(code)
            for row, code in zip(SCORES, codes[:-1], strict=False)
        ]
        assert label_ranks(SCORES, codes, loses_ties=loses_ties).tolist() == [*expected, np.inf]


@pytest.mark.parametrize("n_blocks", [1, 7])
def test_weighted_sums_do_not_depend_on_the_blocks(n_blocks):
    metrics, logs, best = Metrics(6, [6]), log_softmax(SCORES, axis=1), SCORES.argmax(axis=1)
    for rows in np.array_split(np.arange(300), n_blocks):
        scores, codes = SCORES[rows], CODES[rows]
        ranks = label_ranks(scores, codes, loses_ties=False)
        stated = logs[rows][np.arange(len(codes)), codes], np.exp(logs[rows].max(axis=1))
        metrics.add_ranked(scores.argmax(axis=1), ranks, codes, WEIGHTS[rows], stated)
    weighted = {"sample_weight": WEIGHTS}
    macro = {"average": "macro", **weighted}
    assert metrics.accuracy() == pytest.approx(accuracy_score(CODES, best, **weighted))
    assert metrics.accuracy(6) == pytest.approx(1)
    assert metrics.macro_f1(0) == pytest.approx(f1_score(CODES, best, **macro))
    assert metrics.macro_f1(2) == pytest.approx(f1_score(CODES, best, **macro) * 6 / 8)
    of_actual = f1_score(CODES, best, labels=range(5), **macro)
    assert metrics.macro_f1_of_actual() == pytest.approx(of_actual)
    expected = log_loss(CODES, np.exp(logs), labels=range(6), **weighted)
    assert metrics.log_loss == pytest.approx(expected)
