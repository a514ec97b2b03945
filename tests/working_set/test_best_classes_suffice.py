"""What is answered from a row's best classes equals what all its scores give."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from manyclass._certificates.conformal.scores import SCORES
from manyclass._certificates.conformal.thresholds import set_rule
from manyclass._certify.predictor import own_evidence
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.metrics import Metrics
from manyclass._prediction.ranking import UNKNOWN, Best
from manyclass._prediction.spline import Spline
from manyclass._runtime import head as heads
from manyclass._runtime.doubt import set_blocks, sure_codes
from manyclass._runtime.head import Head, row_of_X
from manyclass._runtime.weights import Weights
from manyclass._solvers.working_set import answers  # noqa: F401  With it, heads search.
from manyclass._workflows.outcomes import row_outcomes

RNG, C = np.random.default_rng(0), 90
LINK = Calibration((2, 1, 0.5, 0.3, 0.5, 0, 0), 1, 8, C, True, 0, Spline((0.8, 1.2, 0.6) * 7))
WEIGHTS = sparse.random(200, C, 0.1, "csr", np.float32, random_state=0)
HEAD = Head(Weights((WEIGHTS,), is_indexed=True), np.zeros(C), np.arange(C), 0.3, None, LINK)
X = sparse.random(400, 200, 0.02, "csr", random_state=1) * 2  # Some rows are empty, and so tie.
ALL = np.vstack(list(HEAD.score_blocks(X)))
CODES = (HEAD.log_probabilities(ALL) + RNG.gumbel(size=ALL.shape)).argmax(axis=1)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(heads, "_BLOCK_CELLS", 3000)
    monkeypatch.setattr(heads, "_MOST_INDEXED_CELLS", 7 * C)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("coverage", [0.3, 0.6, 0.97])
def test_label_sets(score, coverage):
    evidence = own_evidence(HEAD, X, CODES, row_of_X, True)
    rule = set_rule(evidence, HEAD.classes, coverage, score, None, False, True)
    by_class = replace(rule, thresholds=rule.thresholds * np.linspace(0.7, 1.1, C))
    for each in (rule, by_class):
        blocks = list(set_blocks(HEAD, X, each, 3, row_of_X))
        codes, starts = each.members(HEAD.precise_probabilities(ALL))
        assert all(isinstance(block.scores, Best) for block in blocks)
        assert np.concatenate([b.members[0] for b in blocks]).tolist() == codes.tolist()
        sizes = np.concatenate([np.diff(block.members[1]) for block in blocks])
        assert sizes.tolist() == np.diff(starts).tolist()
        firsts = np.concatenate([block.scores.classes[:, 0] for block in blocks])
        assert firsts.tolist() == ALL.argmax(axis=1).tolist()


@pytest.mark.parametrize("link", [{}, {"temperature": None, "calibration": None}])
def test_outcomes(link):
    head, codes = replace(HEAD, **link), np.where(np.arange(400) % 9, CODES, UNKNOWN)
    dense = replace(head, weights=Weights((WEIGHTS.toarray().astype(float),)))
    sums = [Metrics(C, [5, 30]) for _ in range(2)]
    found, expected = (
        row_outcomes(each, X, codes, row_of_X, metrics)
        for each, metrics in zip((head, dense), sums, strict=True)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours[codes != UNKNOWN], theirs[codes != UNKNOWN], atol=1e-9)
    assert sums[0].hits == sums[1].hits
    assert sums[0].mean_confidence == pytest.approx(sums[1].mean_confidence)


def test_withheld_answers():
    found = np.concatenate([sure_codes(HEAD, block, 0.4) for block in HEAD.top_blocks(X, 8)])
    assert found.tolist() == sure_codes(HEAD, ALL, 0.4).tolist()
    assert 0.1 < np.mean(found == UNKNOWN) < 0.9
