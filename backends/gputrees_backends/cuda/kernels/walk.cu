// Sends rows of `Value` down trees: the score update on codes, and prediction on numbers.

// A thread owns one output of one row. It walks several trees side by side so that their loads overlap, and adds
// their leaves in order. A warp's rows are consecutive and share the trees' upper steps.
KERNEL(THREADS, 4) add_trees(
    const Step* __restrict__ steps, const double* __restrict__ values,
    const i64* __restrict__ roots, i64 tree_count, const i64* __restrict__ sets, i64 depth,
    const Value* __restrict__ block, i64 row_step, i64 column_step, i64 row_count,
    double* __restrict__ scores, i64 score_step, i64 output_step, i64 outputs) {
  constexpr int ABREAST = 4;
  const i64 row = blockIdx.x / outputs * THREADS + threadIdx.x, output = blockIdx.x % outputs;
  if (row >= row_count) return;
  const Value* const cells = block + row * row_step;
  double score = scores[row * score_step + output * output_step];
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
        const Wide cell = cells[formula_feature_of(step.link) * column_step];
        const i64 next = formula_child_of(step.link) + formula_goes_right(step.bound, step.link, cell, sets);
        moved |= next != at[turn];
        at[turn] = next;
      }
    }
#pragma unroll
    for (int turn = 0; turn < ABREAST; ++turn)
      if (at[turn] >= 0) score += values[at[turn]];
  }
  scores[row * score_step + output * output_step] = score;
}
