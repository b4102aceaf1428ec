// Gives each row its float statistics.

HELPER void raise_peak(i64* peak, i64 bits) {
  bits = warp_max(bits);
  // Peaks only rise, so a stale read costs at most a needless atomic.
  if (lane_index() == 0 && bits > *(volatile i64*)peak) atomicMax(peak, bits);
}

HELPER double shared_by(const double* scores, i64 step, i64 outputs) {
  double peak = scores[0], total = 0;
  for (i64 output = 1; output < outputs; ++output) peak = scores[output * step] > peak ? scores[output * step] : peak;
  for (i64 output = 0; output < outputs; ++output) total += formula_term(scores[output * step], peak);
  return formula_couple(peak, total);
}

// A thread owns a few rows, for every output. Without weights, `weights` is a single one and `weight_step` is zero.
KERNEL(THREADS) differentiate(const double* __restrict__ scores, i64 outputs, i64 row_count,
                              const double* __restrict__ targets, i64 target_step, const double* __restrict__ constants,
                              const double* __restrict__ weights, i64 weight_step,
                              Cell* __restrict__ statistics, i64* tallies) {
  const i64 first = (i64)blockIdx.x * THREADS * ROWS_PER_THREAD + threadIdx.x;
  double shared[ROWS_PER_THREAD] = {};
#pragma unroll
  for (int turn = 0; turn < ROWS_PER_THREAD; ++turn) {
    const i64 row = first + turn * THREADS;
    if (row < row_count) shared[turn] = shared_by(scores + row, row_count, outputs);
  }
  for (i64 output = 0; output < outputs; ++output) {
    i64 value_peak = 0, mass_peak = 0;  // magnitudes order as their bits do
#pragma unroll
    for (int turn = 0; turn < ROWS_PER_THREAD; ++turn) {
      const i64 row = first + turn * THREADS, at = output * row_count + row;
      if (row >= row_count) continue;
      const auto derived = formula_derive(scores[at], targets[output * target_step + row], output, shared[turn], constants[output]);
      const double weight = weights[row * weight_step], value = derived.value_ * weight, mass = derived.mass_ * weight;
      statistics[at] = {float_bits(value), float_bits(mass)};
      value_peak = greater(value_peak, float_bits(magnitude(value)));
      mass_peak = greater(mass_peak, float_bits(mass));
    }
    raise_peak(tallies + output * TALLY_FIELDS + VALUE_PEAK, value_peak);
    raise_peak(tallies + output * TALLY_FIELDS + MASS_PEAK, mass_peak);
  }
}
