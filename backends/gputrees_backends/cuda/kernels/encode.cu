// Turns a table of `Value` into `Code`.

// A thread owns one row of a run of features. A warp searches one feature's edges at a time, and its writes coalesce.
KERNEL(THREADS) encode(const Value* __restrict__ block, i64 row_step, i64 column_step, i64 row_count,
                       i64 feature_count, i64* columns, const double* __restrict__ edges,
                       Code* __restrict__ codes, i64 code_step) {
  const i64 runs = pieces(feature_count, ENCODE_FEATURES);
  const i64 row = blockIdx.x / runs * THREADS + threadIdx.x, first = blockIdx.x % runs * ENCODE_FEATURES;
  if (row >= row_count) return;
  for (i64 feature = first; feature < lesser(first + ENCODE_FEATURES, feature_count); ++feature) {
    const double value = block[row * row_step + feature * column_step];
    i64* const column = columns + feature * COLUMN_FIELDS;
    const double* const own_edges = edges + column[FIRST_EDGE];
    const i64 searched = column[CATEGORICAL] ? 0 : column[BIN_COUNT] - 2;
    const i64 below = first_where(searched, [&](i64 at) { return !(own_edges[at] < value); });
    codes[feature * code_step + row] = (Code)formula_encode(value, below, column, own_edges);
  }
}
