"""Predictions from fitted trees, on any device. Rows are turned into codes, then walked as in a fit."""

from collections.abc import Iterator

from gputrees.data.codes import encode_sparse
from gputrees.data.edges import SORT_KEYS
from gputrees.data.tables import Coding, Table
from gputrees.model.predictor import NO_VOTES, Predictor
from gputrees.model.sparse_walk import add_trees
from gputrees.model.used_columns import narrowed
from gputrees.model.votes import add_votes
from gputrees_backends.protocol import Array, Backend, HostArray, Walk

NODES_PER_ROW = 4


def constant_scores(backend: Backend, start: HostArray, row_count: int) -> Array:
    """Return a new (outputs, rows) table of each output's start."""
    scores = backend.xp.empty((len(start), row_count), dtype=backend.xp.float64, device=backend.device)
    scores[...] = backend.receive(start[:, None])
    return scores


def walk_on(backend: Backend, walk: Walk) -> Walk:
    steps, values, roots, sets = map(backend.receive, walk[:4])
    return Walk(steps, values, roots, sets, walk.depth)


def coded_blocks(backend: Backend, predictor: Predictor, table: Table) -> Iterator[tuple[slice, Array]]:
    xp = backend.xp
    columns, edges = backend.receive(predictor.columns), backend.receive(predictor.edges)
    keyed = predictor.encoder is SORT_KEYS
    if (entries := table.entries()) is not None:
        yield slice(0, table.row_count), encode_sparse(backend, entries, columns, edges, keyed)
        return
    # Keys are long, so a part should fit in the cache; but it must also repay fetching each tree.
    tree_size = len(predictor.walk.steps) // len(predictor.walk.roots)
    most_rows = max(backend.cached_bytes // (8 * table.column_count), tree_size // NODES_PER_ROW, 1) if keyed else None
    coding = Coding(predictor.encoder, columns, edges)
    yield from table.coded_blocks(backend, coding, getattr(xp, predictor.code_type), most_rows)


def _add_block(
    backend: Backend, predictor: Predictor, walk: Walk, votes: Array, codes: Array, scores: Array, rows: slice
) -> None:
    if not predictor.has_votes:
        add_trees(backend, predictor.routing, walk, codes, scores[:, rows])
        return
    tree_count, row_count = walk.roots.shape[0], codes.shape[1]
    most = min(tree_count, max(1, min(backend.cached_bytes, backend.histogram_bytes) // (8 * max(row_count, 1))))
    room = backend.xp.empty((most, row_count), dtype=backend.xp.float64, device=backend.device)
    for first in range(0, tree_count, most):
        count = min(most, tree_count - first)
        room[...] = 0.0
        ballots = room[:count, :]
        add_trees(backend, predictor.routing, walk._replace(roots=walk.roots[first : first + count]), codes, ballots)
        backend.each(add_votes, row_count, ballots, count, votes, scores[rows, :], cost=3 * count)


def row_major(backend: Backend, table: Array) -> Array:
    copy = backend.xp.empty(table.shape, dtype=table.dtype, device=backend.device)
    copy[...] = table
    return copy


def add_leaves(backend: Backend, predictor: Predictor, table: Table, scores: Array) -> Array:
    """Return (outputs, rows) `scores`, which may be overwritten, plus each tree's leaf in order.

    Tree t adds to output t % outputs, unless its leaves vote.
    """
    predictor, table = narrowed(predictor, table)
    walk, votes = walk_on(backend, predictor.walk), backend.receive(predictor.votes)
    scores = row_major(backend, scores.T) if predictor.has_votes else scores
    for rows, codes in coded_blocks(backend, predictor, table):
        _add_block(backend, predictor, walk, votes, codes, scores, rows)
    return scores.T if predictor.has_votes else scores


def raw_scores(backend: Backend, predictor: Predictor, start: HostArray, table: Table) -> Array:
    return add_leaves(backend, predictor, table, constant_scores(backend, start, table.row_count))


def staged_scores(
    backend: Backend, predictor: Predictor, start: HostArray, table: Table, stride: int
) -> Iterator[Array]:
    """Yield the raw scores after each `stride` trees. The backend is active only between yields."""
    with backend.activate():
        walk, votes = walk_on(backend, predictor.walk), backend.receive(predictor.votes)
        blocks = list(coded_blocks(backend, predictor, table))
        scores = constant_scores(backend, start, table.row_count)
        scores = row_major(backend, scores.T) if predictor.has_votes else scores
    for first in range(0, len(predictor.walk.roots), stride):
        with backend.activate():
            for rows, codes in blocks:
                _add_block(
                    backend,
                    predictor,
                    walk._replace(roots=walk.roots[first : first + stride]),
                    votes,
                    codes,
                    scores,
                    rows,
                )
            stage = row_major(backend, scores.T if predictor.has_votes else scores)
        yield stage


def leaves_reached(backend: Backend, predictor: Predictor, table: Table) -> Array:
    """Return the (trees, rows) places of the leaves, each within its tree."""
    xp, (steps, _, roots, sets, depth) = backend.xp, predictor.walk
    places = xp.arange(len(steps), dtype=xp.float64, device=backend.device)
    walk = Walk(steps, places, roots, sets, depth)
    return xp.astype(raw_scores(backend, predictor._replace(walk=walk, votes=NO_VOTES), -1.0 * roots, table), xp.int64)
