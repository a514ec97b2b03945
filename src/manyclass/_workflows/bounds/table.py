"""Every bound that applies to a fitted model, on its rows."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._bounds.ball import FAMILIES, NEEDS_RATIO, Ball, family, lacks_ratio
from manyclass._bounds.gaussian import GaussianAverages
from manyclass._bounds.losses import AnyLoss, Loss, LossConstants, sums_to_zero
from manyclass._bounds.margins import row_margins
from manyclass._bounds.multi_label import MultiLabelLoss, tag_margins
from manyclass._bounds.risk import checked_top_k
from manyclass._bounds.sample import Sample
from manyclass._bounds.summary import EXACT_ORDER, Kernel
from manyclass._bounds.table import BoundTable
from manyclass._bounds.tabulate import Measured, tabulate
from manyclass._certificates.evidence import row_codes
from manyclass._cluster.blocks import Blocks, Part
from manyclass._complexity.estimate import Seed
from manyclass._complexity.linear import Design, draw_averages, features_of
from manyclass._core import checks
from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._losses import SPARSE_HINGE
from manyclass._norms import NORMS
from manyclass._norms.entrywise import COEFFICIENTS
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets
from manyclass._runtime.fit_info import CUSTOM_NORM, UNSTATED, Fitted
from manyclass._runtime.head import Head, row_of_X
from manyclass._training.inputs import checked_features
from manyclass._workflows.bounds.inputs import Inputs, gather_inputs
from manyclass._workflows.bounds.summary import summarise
from manyclass._workflows.bounds.weights import has_intercept, weights_norm
from manyclass._workflows.model_files import loaded

_log = logging.getLogger("manyclass.bounds")

_DRAWS, _DRAWS_WITHOUT_RATIO = 30, 400
_CHEAP_DRAW = 3e8  # Multiply-adds. A random number costs about thirty.


def bound_table(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    label: str | None = None,
    delta: float = 0.05,
    top_k: int = 1,
    target: float = 0.5,
    margin: float | None = None,
    row_limit: float | None = None,
    loss: AnyLoss | str | None = None,
    norm: Any = None,
    p: float | None = None,
    frobenius_ratio: float | None = None,
    candidates: int = 1,
    draws: int | None = None,
    random_state: Seed = 0,
    index_base: int | None = None,
) -> BoundTable:
    """Evaluate every bound of both papers on a model and the rows that it was trained on.

    The radius is the weights' own norm, intercept included. The table pays for reading it from the
    data, so a tuned ``C`` or radius is covered, and for searching the margin.

    Parameters
    ----------
    model : Model, LinearClassifier, KernelClassifier, or a fitted scikit-learn linear classifier
        It may be inside a pipeline, a search or a :class:`manyclass.CertifiedClassifier`, or be
        given as the path of a model file.
    X, y
        Rows and their labels; or, without ``y``, a labelled file or data frame. A Dask array or
        data frame stays on its cluster.
    label : str, optional
        The label column, if it is not the one that the model was trained on.
    delta : float
        The chance that any of the bounds is wrong.
    top_k : int
        Bound the top-k error.
    target : float
        Each bound on the error says how many rows would bring it below this.
    margin : float, optional
        By default each bound is minimised over the margin. One that is vacuous at every margin is
        shown at the margin that needs the fewest rows.
    row_limit : float, optional
        A length that no row's features can ever exceed, after any preprocessing.
    loss, norm, p : optional
        By default the model's own. Any weights can be measured in any loss and norm.
    frobenius_ratio : float, optional
        For a norm of your own: see :class:`Ball`.
    candidates : int
        How many combinations of loss, norm and p were tried on these rows. If ``model`` is a
        search, its own candidates are counted already.
    draws : int, optional
        Monte-Carlo draws for Theorem 2. By default there are 30 if they are cheap, and else none.
    index_base : {0, 1}, optional
        The first index in a LIBSVM file, for a model fitted on arrays.
    """
    delta, target = checks.share("delta", delta), checks.share("target", target, may_be_one=True)
    candidates = checks.whole("candidates", candidates)
    margin = None if margin is None else checks.positive("margin", margin)
    draws = None if draws is None else checks.whole("draws", draws, 0)

    _log.info("reading the data")
    inputs = gather_inputs(loaded(model), X, y, label, index_base)
    head, info = inputs.fitted
    top_k = checked_top_k(top_k, len(head.classes))
    if head.is_multi_label and loss is None:  # The fit may have taken the better of two losses.
        candidates *= 2
    loss = (_choose_tag_loss if head.is_multi_label else _choose_loss)(inputs.fitted, loss)
    ball = _choose_ball(info.parameters, norm, p, frobenius_ratio)

    _log.info("measuring the rows and the weights")
    sample = _summarise(inputs, row_limit)
    ball = replace(ball, radius=weights_norm(inputs.fitted, inputs.features, ball))
    margins, codes, mean_loss = (_score_tags if head.is_multi_label else _score)(
        inputs, loss, top_k
    )
    is_squared = isinstance(loss, Loss | MultiLabelLoss) and (
        loss.base == "squared_hinge" or loss.name == SPARSE_HINGE
    )
    if is_squared and lacks_ratio(ball):
        mean_loss = NEEDS_RATIO
    averages = _averages(inputs, codes, sample, ball, draws, random_state)
    seen = Measured(sample, ball, loss, margins, top_k, mean_loss, averages, inputs.caveats)
    return tabulate(seen, delta, candidates * inputs.candidates, target, margin)


def _choose_tag_loss(fitted: Fitted, loss: Any) -> AnyLoss:
    if isinstance(loss, Loss | LossConstants):
        raise InputError(
            "This model gives several labels a row. Give a MultiLabelLoss, or its name."
        )
    own = SPARSE_HINGE if fitted.info.scales or fitted.head.weights.is_indexed else "logistic"
    return loss if isinstance(loss, MultiLabelLoss) else MultiLabelLoss(loss or own)


def _choose_loss(fitted: Fitted, loss: Any) -> AnyLoss:
    own = fitted.info.parameters
    if isinstance(loss, MultiLabelLoss):
        raise InputError("This model gives one label a row. Give a Loss, or its name.")
    if isinstance(loss, Loss | LossConstants):
        return loss
    if own["loss"] == UNSTATED:  # Imported. Any weights can be measured in any loss.
        return Loss("crammer_singer" if loss is None else loss)
    return Loss(own["loss"] if loss is None else loss, own["base"], own["k"])


def _choose_ball(own: Mapping[str, Any], norm: Any, p: float | None, ratio: float | None) -> Ball:
    own_norm, own_p = own["norm"], own["p"]
    # A model file keeps no code, and an imported model's norm is not known.
    if isinstance(own_norm, str) and own_norm in (CUSTOM_NORM, UNSTATED):
        own_norm, own_p = "block", 2
    if own_norm == COEFFICIENTS:  # Its ball lies in the block ball: docs/theory/coefficients.md.
        own_norm = "block"
    norm, p = own_norm if norm is None else norm, own_p if p is None else p
    if isinstance(norm, str) and norm in NORMS and norm not in FAMILIES:
        norm = NORMS[norm](p)  # The closed forms know nothing of it.
    return Ball(0, p, norm, ratio, is_fitted=True)


def _kernel(head: Head) -> Kernel:
    if head.kernel_map is None:
        return None
    if (kernel := head.kernel_map.kernel).function == "precomputed":
        return "precomputed"
    return lambda rows, others: kernel.against(others)(rows)


def _summarise(inputs: Inputs, row_limit: float | None) -> Sample:
    if (head := inputs.fitted.head).kernel_map and head.kernel_map.kernel.function == "rbf":
        row_limit = row_limit or 1.0
    return summarise(
        inputs.features,
        len(head.classes),
        intercept=has_intercept(inputs.fitted),
        kernel=_kernel(head),
        row_limit=row_limit,
    )


def _score(inputs: Inputs, loss: AnyLoss, top_k: int) -> tuple[Floats, Integers, float | str]:
    """Each row's margin and class number, and the mean loss or the reason why there is none."""
    coder, n_rows = LabelCodes(inputs.fitted.head.classes), len(inputs.labels)
    codes, unseen = coder.of(inputs.labels), list(coder.unseen)
    if coder.unseen.total() == n_rows:
        raise InputError(
            f"None of the labels ({listed(unseen)}) is among the model's classes "
            f"({listed(inputs.fitted.head.classes.tolist())}). Check the label column."
        )
    measure = partial(_measure, inputs.fitted.head, loss, top_k)
    if isinstance(inputs.features, Blocks):
        blocks = inputs.features.with_column("codes", codes)
        found = blocks.map(partial(_measure_block, inputs.reader, measure))
    else:
        found = [measure(inputs.features, codes)]
    by_block, totals, drifts, tops = zip(*found, strict=True)
    margins, total, drift, top = np.concatenate(by_block), sum(totals), max(drifts), max(tops)
    margins[codes == UNKNOWN] = -np.inf

    mean_loss: float | str = total / n_rows
    if unseen:
        mean_loss = (
            f"it has no value on {counted(coder.unseen.total(), 'row')} with a label that the "
            f"model lacks ({listed(unseen)}). The other bounds count those as errors."
        )
    elif not _is_measurable(loss):
        mean_loss = "it needs the loss itself. Give LossConstants a function."
    elif drift > 1e-5 * top:
        mean_loss = "it needs weights that sum to zero over the classes, and these do not."
    return margins, codes, mean_loss


def _score_tags(inputs: Inputs, loss: AnyLoss, top_k: int) -> tuple[Floats, Integers, float | str]:
    """As :func:`_score`. A label that the model lacks is left out, if its row has others."""
    head, margins, total, done = inputs.fitted.head, [], 0.0, 0
    truth = Targets.of(inputs.labels, head.classes)
    codes, known = row_codes(truth), replace(truth, n_unseen=None)
    for narrow in head.score_blocks(inputs.features):
        scores, own = narrow.astype(np.float64), known[done : (done := done + len(narrow))]
        margins.append(tag_margins(scores, own, top_k))
        total += float(loss.values(scores, own).sum())
    mean_loss: float | str = total / len(codes)
    if n_lost := int((codes == UNKNOWN).sum()):
        mean_loss = f"it has no value on {counted(n_lost, 'row')} whose labels the model all lacks."
    return np.where(codes == UNKNOWN, -np.inf, np.concatenate(margins)), codes, mean_loss


def _is_measurable(loss: AnyLoss) -> bool:
    return not isinstance(loss, LossConstants) or loss.function is not None


def _measure(
    head: Head, loss: AnyLoss, top_k: int, features: Matrix, codes: Integers
) -> tuple[Floats, float, float, float]:
    """The margins, the summed loss, and the largest sizes of a row's mean score and of a score."""
    margins, span, total, drift, top = np.empty(len(codes)), slice(0, 0), 0.0, 0.0, 0.0
    for narrow in head.score_blocks(features, row_of_X):
        span = slice(span.stop, span.stop + len(narrow))
        scores, known = narrow.astype(np.float64, copy=False), codes[span].clip(min=0)
        margins[span] = row_margins(scores, known, top_k)
        if sums_to_zero(loss):
            drift, top = max(drift, abs(scores.mean(axis=1)).max()), max(top, abs(scores).max())
        total += float(loss.values(scores, known).sum()) if _is_measurable(loss) else 0.0
    return margins, total, drift, top


def _measure_block(reader: Any, measure: Any, part: Part) -> Any:
    return measure(checked_features(reader, part.X, reset=False), part.columns["codes"])


def _averages(
    inputs: Inputs, codes: Integers, sample: Sample, ball: Ball, draws: int | None, seed: Seed
) -> GaussianAverages | str:
    if isinstance(inputs.features, Blocks):
        return "its draws need the rows in memory."
    if draws is None:
        if lacks_ratio(ball):
            draws = _DRAWS_WITHOUT_RATIO  # Nothing else applies, and few draws cost it dearly.
        elif _draw_cost(inputs, sample, ball) <= _CHEAP_DRAW:
            draws = _DRAWS
        else:
            return "its draws are slow at this size. Ask for them with --draws (draws= in Python)."
    if draws == 0:
        return "no draws were asked for."
    _log.info("making %s", counted(draws, "Monte-Carlo draw"))
    head = inputs.fitted.head
    features = features_of(inputs.features, has_intercept(inputs.fitted), _kernel(head))
    # The table gives the draws their share of delta.
    return draw_averages(Design(features, codes, sample.n_classes), ball, draws, 0.5, seed, None)


def _draw_cost(inputs: Inputs, sample: Sample, ball: Ball) -> float:
    n, c, width = sample.n_rows, sample.n_classes, sample.n_features or sample.n_rows
    norm_cost = width * c * (10 if family(ball) == "block" else 20 * min(width, c))
    if sample.is_kernel:
        return norm_cost + n * n * (c + n)
    if sparse.issparse(inputs.features):
        return norm_cost + (5 * inputs.features.nnz + 30 * n) * c
    drawn = width if width <= min(n // 2, EXACT_ORDER) else n
    return norm_cost + drawn * (width + 30) * c + 10 * n * width
