"""What tuning aims at, measured on held-out scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from manyclass._core.first_release import fits_as_first_release
from manyclass._prediction.metrics import Metrics
from manyclass._selection.spline import Deficits
from manyclass._selection.temperature import Scored, fit_capped, fit_temperature

_LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Assessment:
    score: float  # The aim's own value.
    log_loss: float  # At the best temperature, with each row's part capped.
    temperature: float
    accuracy: float


@dataclass(frozen=True)
class Scorer:
    name: str = "log_loss"
    k: int = 5
    # If given, it gathers each candidate's held-out rows for a spline, under its temperature.
    deficits: dict[float | None, Deficits] | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.name.replace("_", " ")

    def assess(self, blocks: Sequence[Scored]) -> Assessment:
        """It overwrites the scores."""
        metrics = Metrics(blocks[0].scores.shape[1], [self.k], loses_ties=True)
        for block in blocks:
            metrics.add(*block)
        accuracy, measure = metrics.accuracy(), AIMS[self.name]
        score = measure(metrics, self.k) if measure else None
        temperature, log_loss = (fit_temperature if fits_as_first_release() else fit_capped)(blocks)
        if self.deficits is not None:
            self.deficits[temperature] = Deficits.of_scores(blocks, temperature)
        return Assessment(log_loss if score is None else score, log_loss, temperature, accuracy)

    def rank(self, found: Assessment) -> tuple[float, float]:
        """The least is the best. Counts of rows often tie, and then the log loss decides."""
        log_loss = math.inf if math.isnan(found.log_loss) else found.log_loss
        return (-found.score if AIMS[self.name] else 0.0), log_loss

    def gains(self, new: Assessment, old: Assessment) -> bool:
        """Whether a search should go on. A count of rows is too noisy to end one by itself."""
        is_better = self.rank(new)[0] < self.rank(old)[0]
        return is_better or new.log_loss <= (1 - _LEAST_GAIN) * old.log_loss


# Each is a share, of which more is better. The log loss is always measured.
AIMS: dict[str, Callable[[Metrics, int], float] | None] = {
    "log_loss": None,
    "accuracy": lambda metrics, k: metrics.accuracy(),
    "top_k": Metrics.accuracy,
    "macro_f1": lambda metrics, k: metrics.macro_f1_of_actual(),
}
