"""A model of ours as certificates see it, and the way from a file's rows to one."""

import copy
import logging
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from manyclass._certificates.fingerprints import row_fingerprints
from manyclass._certify.examples import Examples
from manyclass._certify.linear import LinearRows
from manyclass._certify.linear_form import LinearForm, own_weights, require_no_gaps, require_scaling
from manyclass._certify.predictor import (
    Predictor,
    is_repeatable,
    own_evidence,
    pinned_parameters,
    recorded_search,
    with_tuning_of,
)
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Array, Matrix
from manyclass._features.base import Encoder
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.outliers import Fences
from manyclass._features.plain import PlainEncoder
from manyclass._features.sentences.column import exact_features
from manyclass._features.table import TableEncoder
from manyclass._prediction.hierarchy import Hierarchy
from manyclass._prediction.labels import LabelCodes
from manyclass._readers.batch import Batch, join
from manyclass._readers.sources import read_batches
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import row_of_X
from manyclass._runtime.parts import Parts
from manyclass._training.choices import default_options, search_grid
from manyclass._training.columns import with_tuned_columns
from manyclass._training.data import TrainingData
from manyclass._training.fit import fit
from manyclass._training.label_rows import LabelRows, with_label_rows, without_rowless
from manyclass._training.options import FitOptions

_log = logging.getLogger("manyclass.certify")

_FIXED_COLUMNS = "Which columns the data has, and that they hold numbers, was known beforehand."


@dataclass(frozen=True)
class Learner:
    """Only the rows that it is called with may shape the model: certificates rest on that."""

    encoder_for: Callable[[Batch, Array], Encoder]
    options: FitOptions
    validation: tuple[Batch, Array] | None = None
    hierarchy: Hierarchy | None = None

    def __call__(self, rows: Examples) -> "OwnModel":
        _log.info("fitting on %d rows", len(rows))
        # A copy, so that every fit finds a random generator in the same state.
        options = FitOptions.checked(copy.deepcopy(self.options.parameters), self.options.search)
        options = replace(
            options, keeps_tol=self.options.keeps_tol, is_multi_label=self.options.is_multi_label
        )
        fences = Fences.fit(self.encoder_for(rows.X, rows.labels), rows.X, rows.labels)
        batches, y_val, outliers = [rows.X], None, fences.outliers(rows.X)
        if self.validation:
            batches, y_val = [rows.X, self.validation[0]], self.validation[1]

        def data_of(
            features: Matrix, X_val: Matrix | None = None, extra: LabelRows | None = None
        ) -> TrainingData:
            more: dict[str, Any] = {"groups": rows.groups, "X_val": X_val, "y_val": y_val}
            own = options if extra else without_rowless(options, fences.encoder, rows.labels)
            return with_label_rows(extra, features, rows.labels, own, outliers=outliers, **more)

        encoded = with_tuned_columns(fences.encoder, batches, data_of, options)
        data, (features, X_val) = encoded.data, [*encoded.features, None][:2]
        if extra := LabelRows.of(encoded.encoder, features, rows.labels):
            wider = data_of(features, X_val, extra)
            data = replace(wider, began=data.began, has_units=data.has_units)
        head, info = fit_and_warn(data, options)
        head = replace(head, hierarchy=self.hierarchy)
        parts = Parts(encoded.encoder, head, info, provenance=encoded.facts)
        return OwnModel(parts, self, fences, row_fingerprints(features), extra)


class OwnModel(Predictor):
    """It takes its rows as a :class:`Batch`."""

    fitted: Fitted

    def __init__(
        self,
        parts: Parts,
        learner: Learner | None = None,
        fences: Fences | None = None,
        input_fingerprints: Array | None = None,
        label_rows: LabelRows | None = None,
    ) -> None:
        """Without a learner, a new fit has the same encoder and options."""
        self.parts, self.fitted, self.fences = parts, parts.fitted, fences
        self.input_fingerprints, self._label_rows = input_fingerprints, label_rows
        self._learner = learner or Learner(lambda *_: parts.encoder, options_of(parts.fitted))
        self.may_hide_weights = self.has_fixed_features()
        self.linear_assumptions = () if self.has_fixed_features() else (_FIXED_COLUMNS,)
        grid = self._learner.options.search
        self.search_settings = {"select": grid.rule, "risk_weight": grid.weight} if grid else {}

    @property
    def digest(self) -> str:
        return self.parts.digest

    def has_fixed_features(self) -> bool:
        return isinstance(self.parts.encoder, PlainEncoder)

    def read(self, X: Any) -> Batch:
        return join(read_batches(X))

    def transformed(self, X: Batch) -> Matrix:
        return self.parts.encoder.encode(X)[0]

    def exact(self, inputs: Any) -> Any:
        return exact_features(self.parts.encoder, inputs)

    def learn(self, rows: Examples) -> "OwnModel":
        return self._learner(rows)

    def with_search(self, settings: Mapping[str, Any]) -> "OwnModel":
        if not (search := recorded_search(self.fitted, settings)):
            return self
        options = self._learner.options
        options = replace(options, C=None, radius=None, search=search_grid(options.norm, **search))
        return OwnModel(self.parts, replace(self._learner, options=options))

    def refitted(self, transformed: Examples, C: float | None = None) -> "OwnModel":
        parameters = {**self.fitted.info.parameters, **pinned_parameters(self.fitted, C)}
        options = FitOptions.checked(parameters)
        data = with_label_rows(self._label_rows, transformed.X, transformed.labels, options)
        return self.with_fit(with_tuning_of(self.fitted, fit_and_warn(data, options, self.fitted)))

    def with_fit(self, fitted: Fitted) -> "OwnModel":
        parts = replace(self.parts, head=fitted.head, info=fitted.info)
        return OwnModel(parts, self._learner, self.fences, label_rows=self._label_rows)

    def last_step_misses(self, transformed: Examples) -> Array:
        codes = LabelCodes(self.parts.head.classes).of(transformed.labels)
        return own_evidence(self.parts.head, transformed.X, codes, row_of_X).misses

    def linear_form(self) -> LinearForm:
        weights = own_weights(self.fitted)
        if self.has_fixed_features():
            return LinearForm.unscaled(weights)
        return LinearForm(*require_scaling(self.parts.encoder), weights)

    def linear_rows(self, rows: InMemory) -> LinearRows:
        form, encoder, n_unused = self.linear_form(), self.parts.encoder, 0
        if isinstance(encoder, TableEncoder):
            require_no_gaps(rows.X, rows.features, encoder)
        elif isinstance(encoder, IndexedEncoder):
            n_unused = max(encoder.width - encoder.n_features, 0)
        inverse = replace(
            form, multipliers=1 / form.multipliers, offsets=-form.offsets / form.multipliers
        )
        return LinearRows(inverse.scaled(rows.features), rows.codes, form.folded, n_unused)


def options_of(fitted: Fitted) -> FitOptions:
    given = fitted.info.parameters
    defaults = default_options(bool(fitted.head.kernel_map or given.get("kernel")))
    names = defaults.parameters.keys() if is_repeatable(given) else {"max_features"}
    return replace(defaults, **{name: given[name] for name in names & given.keys()})


def fit_and_warn(data: TrainingData, options: FitOptions, start: Fitted | None = None) -> Fitted:
    """Only of stopping early. Whether a model has learnt anything is judged once, at the end."""
    fitted = fit(data, options, start)
    for message in fitted.info.shortfalls:
        if isinstance(message, ConvergenceWarning):
            warnings.warn(message, stacklevel=2)
    return fitted
