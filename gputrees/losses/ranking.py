"""LambdaMART (Burges, 2010): each pair of a query's rows pulls as much as swapping them would change its NDCG."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputrees.losses.base import GIVEN, Loss, Sample
from gputrees.losses.log_loss import LONGEST_STEP, sigmoid
from gputrees.numerics.elementary import LN2, log, power_of_two
from gputrees_backends.formulas import Floats, Ints, apart, bits_float, float_bits, past
from gputrees_backends.formulas.team import LANE, LANES, meet, team_sum
from gputrees_backends.protocol import Array, Backend, Batch, HostArray, Scored

MOST_RELEVANCE = 31
MOST_QUERY_ROWS = 10_000  # ranking a query takes the square of its rows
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


class Query(NamedTuple):
    """A team's arrays, in the order of the scores. All but `rows` hold the bits of floats."""

    rows: Ints
    scores: Ints
    gains: Ints
    discounts: Ints
    gradients: Ints
    hessians: Ints


def _put_in_order(rows: Ints, size: int, scores: Floats, grades: Floats, cutoff: int, query: Query) -> float:
    """Fill a query, and return the discounted gain of its ideal order."""
    given_scores = query.gradients
    given_gains = query.hessians
    meet()
    for at in range(LANE, size, LANES):
        given_scores[at] = float_bits(scores[rows[at]])
        given_gains[at] = float_bits(power_of_two(int(grades[rows[at]])) - 1.0)
    for at in range(LANE, size, LANES):
        query.discounts[at] = float_bits(LN2 / log(float(at + 2)))
    meet()
    ideal = 0
    for at in range(LANE, size, LANES):
        rank = _rank(given_scores, given_gains, size, at)
        query.rows[rank] = rows[at]
        query.scores[rank] = given_scores[at]
        query.gains[rank] = given_gains[at]
        rank = _rank(given_gains, given_gains, size, at) if given_gains[at] != 0 else cutoff
        ideal += _discounted(given_gains[at], query.discounts[rank]) if rank < cutoff else 0
    return float(team_sum(ideal)) / GAIN_SCALE


def _discounted(gain: int, discount: int) -> int:
    return int(bits_float(gain) * bits_float(discount) * GAIN_SCALE)


@apart
def _pull_against(query: Query, size: int, top: int, per_ideal: float, scores_differ: bool) -> int:
    """Add the pulls between one row and each below it to both, and return their total in units."""
    score = bits_float(query.scores[top])
    gain = bits_float(query.gains[top])
    discount = bits_float(query.discounts[top])
    gradient = 0
    hessian = 0
    total = 0
    for at in range(top + 1 + LANE, size, LANES):
        better = gain - bits_float(query.gains[at])
        lead = score - bits_float(query.scores[at])
        change = abs(better) * (discount - bits_float(query.discounts[at])) * per_ideal
        wrong = sigmoid(-lead if better > 0.0 else lead)
        pull = change / (CLOSE + lead if scores_differ else 1.0) * wrong
        signed = pull if better > 0.0 else -pull
        query.gradients[at] = float_bits(bits_float(query.gradients[at]) + signed)
        query.hessians[at] = float_bits(bits_float(query.hessians[at]) + pull * (1.0 - wrong))
        gradient -= int(signed * SUM_SCALE)
        hessian += int(pull * (1.0 - wrong) * SUM_SCALE)
        total += int(pull * SUM_SCALE)
    gradient = team_sum(gradient)
    hessian = team_sum(hessian)
    if LANE == 0:
        query.gradients[top] = float_bits(bits_float(query.gradients[top]) + float(gradient) / SUM_SCALE)
        query.hessians[top] = float_bits(bits_float(query.hessians[top]) + float(hessian) / SUM_SCALE)
    return team_sum(total)


def pull_rows(
    number: int,
    scratch: Ints,
    queries: Queries,
    scores: Floats,
    grades: Floats,
    cutoff: int,
    measure: bool,
    first: Floats,
    second: Floats,
) -> None:
    """Write the gradients and hessians; or, to `measure`, numbers whose mean is the queries' negated NDCG."""
    size = queries.starts[number + 1] - queries.starts[number]
    query = Query(
        scratch,
        past(scratch, size),
        past(scratch, 2 * size),
        past(scratch, 3 * size),
        past(scratch, 4 * size),
        past(scratch, 5 * size),
    )
    ideal = _put_in_order(past(queries.rows, queries.starts[number]), size, scores, grades, cutoff, query)
    reached = 0
    for at in range(LANE, size, LANES):
        reached += _discounted(query.gains[at], query.discounts[at]) if at < cutoff else 0
        query.gradients[at] = 0
        query.hessians[at] = 0
    reached = team_sum(reached)
    pull = 0.0
    differ = bits_float(query.scores[0]) != bits_float(query.scores[size - 1])
    for top in range(0 if measure or ideal == 0.0 else min(cutoff, size - 1)):
        units = _pull_against(query, size, top, 1.0 / ideal, differ)
        pull += 2.0 * float(units) / SUM_SCALE  # on both rows of each pair
    # Queries of many pairs count for more, but only by the logarithm.
    damping = log(1.0 + pull) / LN2 / pull if pull > 0.0 else 1.0
    ndcg = float(reached) / GAIN_SCALE / ideal if ideal > 0.0 else 1.0
    share = float(queries.starts[queries.count]) / float(queries.count * size)
    for at in range(LANE, size, LANES):
        first[query.rows[at]] = -share * ndcg if measure else bits_float(query.gradients[at]) * damping
        second[query.rows[at]] = bits_float(query.hessians[at]) * damping


@dataclass(frozen=True)
class LambdaRank(Loss):
    cutoff: int = field(kw_only=True)

    def _pull(self, backend: Backend, sample: Sample, constants: Array, batch: Batch, measure: bool) -> None:
        xp, (scores, targets, weights), queries = backend.xp, sample.rows, sample.queries
        first, second = xp.empty_like(scores), xp.empty_like(scores)
        scratch = xp.empty(
            (backend.narrow_teams, len(Query._fields) * queries.longest + 8), dtype=xp.int64, device=backend.device
        )
        arguments = queries, scores[0, :], targets[0, :], self.cutoff, measure, first[0, :], second[0, :]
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
