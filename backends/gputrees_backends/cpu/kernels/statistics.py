"""Kernels that give each row its statistics. In all three, a task is a tile of rows."""

import numpy as np

from gputrees_backends.cpu.intrinsics import bits_float, fetch_add, fetch_max, float_bits, on_stack, pointer
from gputrees_backends.cpu.kernels import SLOT
from gputrees_backends.cpu.kernels.tasks import TILE, claim
from gputrees_backends.layout import END, FIRST_TALLY, MASS, MASS_PEAK, NODE_FIELDS, TALLY_FIELDS, VALUE, VALUE_PEAK
from gputrees_backends.protocol import Array

formula_term = formula_couple = formula_derive = formula_tally = formula_quantize = formula_in_sample = SLOT


def differentiate(
    tasks: Array,
    scores: Array,
    targets: Array,
    target_step: int,
    constants: Array,
    weights: Array,
    weight_step: int,
    statistics: Array,
    tallies: Array,
) -> None:
    """Without weights, `weights` is one tile of ones and `weight_step` is zero."""
    outputs, row_count = scores.shape
    peaks, shared = on_stack(np.float64, TILE), on_stack(np.float64, TILE)
    while True:
        start = claim(tasks) * TILE
        if start >= row_count:
            return
        size = min(TILE, row_count - start)
        weight = pointer(weights, start * weight_step)
        for row in range(size):
            peaks[row], shared[row] = -np.inf, 0.0
        for output in range(outputs):
            score = pointer(scores, output * row_count + start)
            for row in range(size):
                peaks[row] = score[row] if score[row] > peaks[row] else peaks[row]
        for output in range(outputs):
            score = pointer(scores, output * row_count + start)
            for row in range(size):
                shared[row] += formula_term(score[row], peaks[row])
        for row in range(size):
            shared[row] = formula_couple(peaks[row], shared[row])
        for output in range(outputs):
            score = pointer(scores, output * row_count + start)
            target, constant = pointer(targets, output * target_step + start), constants[output]
            cells = pointer(statistics, 2 * (output * row_count + start))
            value_peak = mass_peak = 0  # magnitudes order as their bits do
            for row in range(size):
                derived = formula_derive(score[row], target[row], output, shared[row], constant)
                value, mass = derived.value * weight[row], derived.mass * weight[row]
                cells[2 * row] = float_bits(value)
                cells[2 * row + 1] = float_bits(mass)
                value_peak = max(value_peak, float_bits(abs(value)))
                mass_peak = max(mass_peak, float_bits(mass))
            fetch_max(tallies, output * TALLY_FIELDS + VALUE_PEAK, value_peak)
            fetch_max(tallies, output * TALLY_FIELDS + MASS_PEAK, mass_peak)


def survey(tasks: Array, statistics: Array, tallies: Array) -> None:
    trees, row_count, _ = statistics.shape
    span = 8 * TILE  # a tile is too little work between atomics
    while True:
        start = claim(tasks) * span
        if start >= row_count:
            return
        for tree in range(trees):
            cells, totals = (pointer(statistics, 2 * (tree * row_count + start)), pointer(tallies, tree * TALLY_FIELDS))
            value_peak, mass_peak = bits_float(totals[VALUE_PEAK]), bits_float(totals[MASS_PEAK])
            first = second = third = fourth = fifth = 0
            for row in range(min(span, row_count - start)):
                tally = formula_tally(bits_float(cells[2 * row]), bits_float(cells[2 * row + 1]), value_peak, mass_peak)
                first += tally.first
                second += tally.second
                third += tally.third
                fourth += tally.fourth
                fifth += tally.fifth
            fetch_add(totals, FIRST_TALLY, first)
            fetch_add(totals, FIRST_TALLY + 1, second)
            fetch_add(totals, FIRST_TALLY + 2, third)
            fetch_add(totals, FIRST_TALLY + 3, fourth)
            fetch_add(totals, FIRST_TALLY + 4, fifth)


def plant(
    tasks: Array, statistics: Array, scales: Array, rules: Array, sample_key: int, roots: Array, rows: Array
) -> None:
    trees, row_count, _ = statistics.shape
    sampled, numbers = on_stack(np.int64, TILE), on_stack(np.uint32, TILE)
    while True:
        start = claim(tasks) * TILE
        if start >= row_count:
            return
        size, kept = min(TILE, row_count - start), 0
        for row in range(size):
            sampled[row] = formula_in_sample(sample_key, start + row, pointer(rules, 0))
            numbers[row] = start + row
            kept += sampled[row]
        if kept < size:
            kept = 0
            for row in range(size):
                numbers[kept] = start + row
                kept += sampled[row]
        for tree in range(trees):
            cells, root = (pointer(statistics, 2 * (tree * row_count + start)), pointer(roots, tree * NODE_FIELDS))
            tree_scales = pointer(scales, tree * scales.shape[1])
            value = mass = 0
            for row in range(size):
                cell = formula_quantize(
                    bits_float(cells[2 * row]), bits_float(cells[2 * row + 1]), tree_scales, pointer(rules, 0)
                )
                cells[2 * row] = cell.value
                cells[2 * row + 1] = cell.mass
                value += cell.value & -sampled[row]
                mass += cell.mass & -sampled[row]
            fetch_add(root, VALUE, value)
            fetch_add(root, MASS, mass)
            target = pointer(rows, fetch_add(root, END, kept))
            for row in range(kept):
                target[row] = numbers[row]
