// Sends rows down trees, to update the scores of a fit or to predict.

// A thread owns one output of one row. It walks several trees side by side so that their loads overlap, and adds
// their leaves in order. A warp's rows are consecutive and share the trees' upper steps.
KERNEL(THREADS, 4) add_trees(
    const Step* __restrict__ steps, const double* __restrict__ values,
    const i64* __restrict__ roots, i64 tree_count, const i64* __restrict__ sets, i64 depth,
    const Code* __restrict__ codes, i64 feature_step, i64 row_step, i64 row_count,
    double* __restrict__ scores, i64 score_step, i64 outputs) {
  constexpr int ABREAST = 4;
  const i64 row = blockIdx.x / outputs * THREADS + threadIdx.x, output = blockIdx.x % outputs;
  if (row >= row_count) return;
  double score = scores[output * score_step + row];
  for (i64 tree = output; tree < tree_count; tree += ABREAST * outputs) {
    i64 at[ABREAST];
#pragma unroll
    for (int turn = 0; turn < ABREAST; ++turn)
      at[turn] = tree + turn * outputs < tree_count ? roots[tree + turn * outputs] : -1;
    bool moved = true;
    for (i64 level = 0; level < depth && moved; ++level) {
      moved = false;
#pragma unroll
      for (int turn = 0; turn < ABREAST; ++turn) {
        if (at[turn] < 0) continue;
        const Step step = steps[at[turn]];
        const i64 code = codes[formula_feature_of(step.link) * feature_step + row * row_step];
        const i64 next = formula_child_of(step.link) + formula_goes_right(step.bound, step.link, code, sets);
        moved |= next != at[turn];
        at[turn] = next;
      }
    }
#pragma unroll
    for (int turn = 0; turn < ABREAST; ++turn)
      if (at[turn] >= 0) score += values[at[turn]];
  }
  scores[output * score_step + row] = score;
}
