"""LambdaMART (Burges, 2010): each pair of a query's rows pulls as much as swapping them would change its NDCG."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputrees.losses.base import GIVEN, Loss, Sample
from gputrees.losses.log_loss import LONGEST_STEP, sigmoid
from gputrees.numerics.elementary import log, power_of_two
from gputrees_backends.formulas import Floats, FloatTable, Ints, bits_float, float_bits, past
from gputrees_backends.formulas.team import LANE, LANES, meet, team_max, team_sum
from gputrees_backends.protocol import Array, Backend, Batch, HostArray, Scored

MOST_RELEVANCE = 31
MOST_QUERY_ROWS = 10_000  # ranking a query takes the square of its rows
LN2 = 0.6931471805599453
SUM_SCALE = 2.0**40  # lanes add floats as integers
GAIN_SCALE = 2.0**20
CLOSE = 0.01  # keeps the weight of a pair of equal scores finite


class Queries(NamedTuple):
    rows: Ints  # query by query
    starts: Ints
    count: int  # type: ignore[assignment]
    longest: int


def group(backend: Backend, numbers: HostArray) -> Queries:
    sizes = np.unique_counts(numbers).counts
    if sizes.max() > MOST_QUERY_ROWS:
        raise ValueError(f"A qid has {sizes.max()} rows, over the limit of {MOST_QUERY_ROWS} for one query.")
    order, starts = np.argsort(numbers, kind="stable"), np.cumulative_sum(sizes, include_initial=True)
    return Queries(backend.receive(order), backend.receive(starts), len(sizes), int(sizes.max()))


def _rank(values: Ints, gains: Ints, size: int, at: int) -> int:
    """Of rows that tie, the less relevant come first, so that the rows' order earns nothing."""
    own = bits_float(values[at])
    rank = 0
    for other in range(size):
        is_ahead = (gains[other] < gains[at]) | ((gains[other] == gains[at]) & (other < at))
        rank += int((bits_float(values[other]) > own) | ((bits_float(values[other]) == own) & is_ahead))
    return rank


def _discount(rank: int) -> float:
    return LN2 / log(float(rank + 2))


def _cumulative_gain(gains: Ints, ranked_by: Ints, size: int, cutoff: int, ranks: Ints) -> float:
    total = 0
    for at in range(LANE, size, LANES):
        ranks[at] = _rank(ranked_by, gains, size, at)
        total += int(bits_float(gains[at]) * _discount(ranks[at]) * GAIN_SCALE) if ranks[at] < cutoff else 0
    return float(team_sum(total)) / GAIN_SCALE


def pull_rows(
    query: int,
    scratch: Ints,
    queries: Queries,
    scores: FloatTable,
    targets: FloatTable,
    cutoff: int,
    measure: bool,
    first: Floats,
    second: Floats,
) -> None:
    """Write the gradients and hessians; or, to `measure`, numbers whose mean is the queries' negated NDCG."""
    rows = past(queries.rows, queries.starts[query])
    size = queries.starts[query + 1] - queries.starts[query]
    own = past(scratch, 0)
    gains = past(scratch, size)
    ranks = past(scratch, 2 * size)
    discounts = past(scratch, 3 * size)
    meet()
    for at in range(LANE, size, LANES):
        own[at] = float_bits(scores[0, rows[at]])
        gains[at] = float_bits(power_of_two(int(targets[0, rows[at]])) - 1.0)
    meet()
    ideal = _cumulative_gain(gains, gains, size, cutoff, ranks)
    reached = _cumulative_gain(gains, own, size, cutoff, ranks)
    if measure or ideal == 0.0:
        share = float(queries.starts[queries.count]) / float(queries.count * size)
        for at in range(LANE, size, LANES):
            first[rows[at]] = -share * (reached / ideal if ideal > 0.0 else 1.0) if measure else 0.0
            second[rows[at]] = 0.0
        return
    differ = 0
    for at in range(LANE, size, LANES):
        discounts[at] = float_bits(_discount(ranks[at]))
        differ = max(differ, int(own[at] != own[0]))
    differ = team_max(differ)
    total = 0
    for at in range(LANE, size, LANES):
        gradient = 0.0
        hessian = 0.0
        pulls = 0.0
        for other in range(size):
            if gains[other] == gains[at] or min(ranks[at], ranks[other]) >= cutoff:
                continue
            better = bits_float(gains[at]) - bits_float(gains[other])
            lead = bits_float(own[at]) - bits_float(own[other])
            change = abs(better * (bits_float(discounts[at]) - bits_float(discounts[other]))) / ideal
            change /= CLOSE + abs(lead) if differ != 0 else 1.0
            wrong = sigmoid(-lead if better > 0.0 else lead)
            gradient += -change * wrong if better > 0.0 else change * wrong
            hessian += change * wrong * (1.0 - wrong)
            pulls += change * wrong
        first[rows[at]] = gradient
        second[rows[at]] = hessian
        total += int(pulls * SUM_SCALE)
    # Queries of many pairs count for more, but only by the logarithm.
    pull = float(team_sum(total)) / SUM_SCALE
    damping = log(1.0 + pull) / LN2 / pull if pull > 0.0 else 1.0
    for at in range(LANE, size, LANES):
        first[rows[at]] *= damping
        second[rows[at]] *= damping


@dataclass(frozen=True)
class LambdaRank(Loss):
    cutoff: int = field(kw_only=True)

    def _pull(self, backend: Backend, sample: Sample, constants: Array, batch: Batch, measure: bool) -> None:
        xp, (scores, targets, weights), queries = backend.xp, sample.rows, sample.queries
        first, second = xp.empty_like(scores), xp.empty_like(scores)
        scratch = xp.empty((backend.narrow_teams, 4 * queries.longest + 8), dtype=xp.int64, device=backend.device)
        arguments = queries, scores, targets, self.cutoff, measure, first[0, :], second[0, :]
        backend.each_team(pull_rows, queries.count, scratch, *arguments, wide=False, work=scores.size * queries.longest)
        backend.differentiate(GIVEN, Scored(first, second, weights), constants, batch)

    def differentiate(self, backend: Backend, sample: Sample, constants: Array, batch: Batch) -> None:
        self._pull(backend, sample, constants, batch, measure=False)

    def evaluate(self, backend: Backend, sample: Sample, constants: Array, batch: Batch) -> None:
        self._pull(backend, sample, constants, batch, measure=True)


def check_grades(targets: HostArray) -> None:
    if (wrong := targets[(targets < 0) | (targets > MOST_RELEVANCE) | (targets != np.floor(targets))]).size:
        raise ValueError(
            f"y must hold grades of relevance, whole numbers in 0..{MOST_RELEVANCE}, but holds {wrong[0]}."
        )


def lambda_rank(cutoff: int) -> Loss:
    return LambdaRank(GIVEN, GIVEN, (0.0,), (0.0,), LONGEST_STEP, cutoff=cutoff)
