"""Predictions from fitted trees, on any device. Rows are turned into codes, then walked as in a fit."""

from collections.abc import Iterator

from gputrees.data.tables import Table
from gputrees.model.predictor import Predictor
from gputrees.model.votes import add_votes
from gputrees_backends.protocol import Array, Backend, HostArray, Walk


def constant_scores(backend: Backend, start: HostArray, row_count: int) -> Array:
    """Return a new (outputs, rows) table of each output's start."""
    scores = backend.xp.empty((len(start), row_count), dtype=backend.xp.float64, device=backend.device)
    scores[...] = backend.receive(start[:, None])
    return scores


def _zeros(backend: Backend, *shape: int) -> Array:
    return backend.xp.zeros(shape, dtype=backend.xp.float64, device=backend.device)


def walk_on(backend: Backend, walk: Walk) -> Walk:
    steps, values, roots, sets = map(backend.receive, walk[:4])
    return Walk(steps, values, roots, sets, walk.depth)


def _coded_blocks(backend: Backend, predictor: Predictor, table: Table, width: int) -> Iterator[tuple[slice, Array]]:
    xp = backend.xp
    columns, edges = backend.receive(predictor.columns), backend.receive(predictor.edges)
    for rows, block in table.blocks(backend, width):
        codes = xp.empty(block.shape[::-1], dtype=getattr(xp, predictor.code_type), device=backend.device)
        backend.encode(predictor.encoder, block, columns, edges, codes)
        yield rows, codes


def raw_scores(backend: Backend, predictor: Predictor, start: HostArray, table: Table) -> Array:
    """Return (outputs, rows) scores: `start`, plus each tree's leaf in order. Tree t adds to output t % outputs."""
    walk = walk_on(backend, predictor.walk)
    scores = constant_scores(backend, start, table.row_count)
    for rows, codes in _coded_blocks(backend, predictor, table, 1):
        backend.add_trees(predictor.routing, walk, codes, scores[:, rows])
    return scores


def leaves_reached(backend: Backend, predictor: Predictor, table: Table) -> Array:
    """Return the (trees, rows) places of the leaves, each within its tree."""
    xp, (steps, _, roots, sets, depth) = backend.xp, predictor.walk
    places = xp.arange(len(steps), dtype=xp.float64, device=backend.device)
    walk = Walk(steps, places, roots, sets, depth)
    return xp.astype(raw_scores(backend, predictor._replace(walk=walk), -1.0 * roots, table), xp.int64)


def summed_votes(backend: Backend, predictor: Predictor, slots: int, table: Table) -> Array:
    """Return the (rows, slots) sums of the leaves' votes, tree by tree."""
    walk, votes, tree_count = (
        walk_on(backend, predictor.walk),
        backend.receive(predictor.votes),
        len(predictor.walk.roots),
    )
    totals = _zeros(backend, table.row_count, slots)
    for rows, codes in _coded_blocks(backend, predictor, table, tree_count):
        ballots = _zeros(backend, tree_count, codes.shape[1])
        backend.add_trees(predictor.routing, walk, codes, ballots)
        backend.each(add_votes, codes.shape[1], ballots, tree_count, votes, totals[rows, :], cost=3 * tree_count)
    return totals
