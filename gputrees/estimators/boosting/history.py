"""The scores of a fit, round by round, and when they say to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class Progress(NamedTuple):
    """What a callback is told after each round. Higher scores are better."""

    rounds: int
    train_score: float
    validation_score: float | None


@dataclass
class History:
    """Entry k of a list is the score after k rounds."""

    score_training: Callable[[], float]
    score_validation: Callable[[], float] | None
    patience: int | None  # None never stops
    tolerance: float
    callback: Callable[[Progress], object] | None
    rounds: int  # so far
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    tie_breaker: Callable[[], float] | None = None  # a finer score, since accuracy and its like stay level for rounds

    def __post_init__(self) -> None:
        self.best_rounds = self.improved_at = self.rounds
        self.best, self.to_beat = (-math.inf, -math.inf), -math.inf
        self._record()

    def _record(self) -> None:
        self.training.append(self.score_training())
        if self.score_validation is None:
            return
        self.validation.append(score := self.score_validation())
        if self.patience is not None and math.isnan(score):
            raise ValueError(
                "The validation score is NaN, so it cannot stop the fit. Hold out more rows of each class."
            )
        finer = self.tie_breaker() if self.tie_breaker else -math.inf
        if score > self.to_beat:
            self.improved_at, self.to_beat = self.rounds, score + self.tolerance
        elif score == self.best[0] and finer > self.best[1] + self.tolerance:
            self.improved_at = self.rounds
        if self.rounds and (score, finer) > self.best:  # a model has at least one round
            self.best_rounds, self.best = self.rounds, (score, finer)

    def stops_after_round(self) -> bool:
        self.rounds += 1
        self._record()
        progress = Progress(self.rounds, self.training[-1], self.validation[-1] if self.validation else None)
        if self.callback is not None and self.callback(progress):
            return True
        return self.patience is not None and self.rounds - self.improved_at >= self.patience

    @property
    def rounds_to_keep(self) -> int:
        return self.rounds if self.patience is None else max(1, self.best_rounds)
