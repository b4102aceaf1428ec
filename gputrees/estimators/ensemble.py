"""What forests and bagging share: many trees on sampled rows, a warm start, and out-of-bag estimates."""

import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score

from gputrees.data.inputs import Input
from gputrees.data.outputs import Outputs
from gputrees.data.schema import Schema
from gputrees.data.streams import read_table
from gputrees.data.tables import Table
from gputrees.data.targets import Weights
from gputrees.estimators.base import MOST_ROWS, parameters
from gputrees.estimators.cart import Cart, Fit
from gputrees.estimators.members import OnDemand, tree_of
from gputrees.estimators.outputs import likeliest_labels, split_by_output
from gputrees.estimators.parameters import count_or_share
from gputrees.growth.direct.out_of_bag import estimate
from gputrees.growth.direct.plan import Sampling, counts_drawn
from gputrees.model.predictor import prepare_keyed
from gputrees.model.trees import Trees, join
from gputrees_backends.protocol import HostArray


class Stage(NamedTuple):
    """One call of `fit`: enough to draw its bags again."""

    members: range
    sampling: Sampling
    seed: int
    row_count: int  # that were kept
    weights: Weights
    fingerprint: tuple[int, int | None]  # of the targets and the bins

    def counts(self, member: int) -> HostArray:
        """Return how often a member drew each of the kept rows."""
        return counts_drawn(self.sampling, self.seed, member, self.row_count, self.weights.values)

    def rows(self, member: int) -> HostArray:
        """Return the rows of X that it drew, with repeats."""
        return np.repeat(
            np.arange(self.row_count) if self.weights.kept is None else self.weights.kept, self.counts(member)
        )


@parameters
class Ensemble(Cart):
    if TYPE_CHECKING:
        n_estimators: int  # declared by each subclass, which decides its place among the positional parameters
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool | Callable[[Any, Any], float] = False
    warm_start: bool = False

    def _stages(self) -> list[Stage]:
        self._require_fitted()
        stages: list[Stage] = vars(self)["_stages_"]
        return stages

    def _kept_stages(self) -> list[Stage]:
        return self._stages() if self.warm_start and "_stages_" in vars(self) else []

    def _stage_of(self, member: int) -> Stage:
        return next(stage for stage in self._stages() if member in stage.members)

    def _trees_wanted(self) -> range:
        done = sum(len(stage.members) for stage in self._kept_stages())
        if self.n_estimators < done:
            raise ValueError(f"With warm_start, n_estimators={self.n_estimators} must be at least the {done} so far.")
        return range(done, int(self.n_estimators))

    def _seed(self) -> int:
        return self._kept_stages()[-1].seed if self._kept_stages() else super()._seed()

    def _sampling(self, row_count: int, feature_count: int) -> Sampling:
        draws = count_or_share(self.max_samples, row_count)
        if draws > MOST_ROWS:
            raise ValueError(f"max_samples={self.max_samples} is over the limit of {MOST_ROWS} rows.")
        if draws > row_count and not self.bootstrap:
            raise ValueError(f"max_samples={draws} is more than the {row_count} rows, so it needs bootstrap=True.")
        if self.oob_score and draws == row_count and not self.bootstrap:
            raise ValueError("oob_score needs rows that a tree leaves out: set bootstrap=True or a lower max_samples.")
        return Sampling(draws, feature_count, bool(self.bootstrap))

    def _read_table(self, data: Input, kept: HostArray | None) -> tuple[Schema, Table]:
        if not self._kept_stages():
            return super()._read_table(data, kept)
        return self.schema_, read_table(self.schema_, data, type(self).__name__, kept)

    def _with_stage(self, outputs: Outputs, sampling: Sampling, seed: int) -> list[Stage]:
        """Return the stages so far, and this fit's."""
        stages = self._kept_stages()
        chances = outputs.weights._replace(values=outputs.weights.values if sampling.replace else None)
        fingerprint = (
            zlib.crc32(np.ascontiguousarray(outputs.targets).data),
            getattr(self._template(), "max_bins", None),
        )
        new = Stage(self._trees_wanted(), sampling, seed, len(outputs.targets), chances, fingerprint)
        if stages and outputs.sizes != self._sizes():
            raise ValueError(f"With warm_start, y must have the {len(self._sizes())} outputs that it had before.")
        if self.oob_score and not all(_draws_alike(stage, new) for stage in stages):
            raise ValueError("With warm_start, oob_score needs the same rows, weights, bins and sampling in every fit.")
        return [*stages, new]

    def _learned(self, fit: Fit, grown: list[Trees], row_count: int) -> dict[str, Any]:
        stages = self._with_stage(fit.outputs, fit.plan.sampling, fit.plan.seed)
        trees = join([self.trees_, *grown] if len(stages) > 1 else grown)
        learned = {"trees_": trees, "_stages_": stages, "estimator_": self._new_tree()}
        learned["max_features_"] = fit.plan.settings.features_drawn
        if not self.oob_score:
            return learned
        keyed = prepare_keyed(trees, fit.schema.category_counts, self.n_jobs)
        sampling = replace(fit.plan.sampling, balanced=False)
        estimates = estimate(fit.backend, fit.table, fit.task, sampling, fit.plan.seed, keyed, fit.outputs.sizes)
        learned |= self._out_of_bag_attributes(estimates.predictions, fit.outputs, row_count)
        return learned | {"_permutation_importances_": estimates.importances}

    def _out_of_bag_attributes(self, predictions: HostArray, outputs: Outputs, row_count: int) -> dict[str, Any]:
        """`predictions` has the slots of the kept rows, and NaN for those that every member drew."""
        known, sizes, classes = ~np.isnan(predictions[:, 0]), outputs.sizes, outputs.classes
        truth, predicted = outputs.targets[known], predictions[known]
        everywhere = np.full((row_count, sum(sizes)), np.nan)
        everywhere[slice(None) if outputs.weights.kept is None else outputs.weights.kept] = predictions
        if classes is None:
            name, metric, shaped = "oob_prediction_", r2_score, everywhere
        else:
            name, metric = "oob_decision_function_", accuracy_score
            if unscored := np.concatenate(classes)[np.setdiff1d(outputs.targets, truth).astype(np.intp)].tolist():
                message = f"Every member drew every row of the classes {unscored[:10]}, so oob_score_ leaves them out."
                warnings.warn(f"{message} Lower max_samples, or use class_weight='balanced_subsample'.", stacklevel=2)
            shaped = np.zeros((row_count, max(sizes), len(sizes)))
            for output, shares in enumerate(split_by_output(everywhere, sizes)):
                shaped[:, : sizes[output], output] = shares
            # The default metric only compares, so it gets slots, which suit it whatever the labels are.
            labels = classes if callable(self.oob_score) else split_by_output(np.arange(sum(sizes))[None], sizes)
            labels = [own.ravel() for own in labels]
            truth = np.concatenate(labels)[truth.astype(np.intp)]
            predicted = likeliest_labels(split_by_output(predicted, sizes), labels, None).reshape(truth.shape)
            metric = _all_outputs_right if len(sizes) > 1 else metric
        if len(sizes) == 1:
            truth, predicted, shaped = truth[:, 0], predicted[:, 0], shaped[..., 0]
        score = (self.oob_score if callable(self.oob_score) else metric)(truth, predicted) if known.any() else np.nan
        return {name: shaped, "oob_score_": score}

    def _other_importances(self) -> dict[str, HostArray | None]:
        return {"oob_permutation": vars(self).get("_permutation_importances_")}

    def _new_tree(self) -> Any:
        """Return an unfitted tree with the members' parameters."""
        raise NotImplementedError

    def _member(self, member: int) -> Any:
        return tree_of(self, clone(vars(self)["estimator_"]), member)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True

    @property
    def estimators_(self) -> Sequence[Any]:
        return OnDemand(self._stages()[-1].members.stop, self._member)

    @property
    def estimators_samples_(self) -> Sequence[HostArray]:
        return OnDemand(self._stages()[-1].members.stop, lambda member: self._stage_of(member).rows(member))


def _draws_alike(one: Stage, other: Stage) -> bool:
    pairs: Any = zip(one.weights, other.weights, strict=True)
    return (
        one[1:4] == other[1:4] and one.fingerprint == other.fingerprint and all(np.array_equal(*pair) for pair in pairs)
    )


def _all_outputs_right(truth: HostArray, predicted: HostArray) -> float:
    return float((truth == predicted).all(axis=1).mean())
