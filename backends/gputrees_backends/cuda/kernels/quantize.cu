// Turns float statistics into cells. In both kernels a warp owns `span` rows of one tree, at most 32 to a lane.

struct Stretch { i64 tree, start, end; };

HELPER Stretch warp_stretch(i64 row_count, i64 span) {
  const i64 spans = pieces(row_count, span), start = warp_index() % spans * span;
  return {warp_index() / spans, start, lesser(start + span, row_count)};
}

HELPER void add_warp_sum(i64* target, i64 amount) {
  amount = warp_sum(amount);
  if (lane_index() == 0) fetch_add(target, amount);
}

KERNEL(THREADS) survey(const Cell* __restrict__ statistics, i64 trees, i64 row_count, i64 span, i64* tallies) {
  const auto [tree, start, end] = warp_stretch(row_count, span);
  if (tree >= trees) return;
  i64* const totals = tallies + tree * TALLY_FIELDS;
  const double value_peak = bits_float(totals[VALUE_PEAK]), mass_peak = bits_float(totals[MASS_PEAK]);
  i64 sums[TALLY_COUNT] = {};
  for (i64 row = start + lane_index(); row < end; row += WARP) {
    const Cell cell = statistics[tree * row_count + row];
    const auto tally = formula_tally(bits_float(cell.value), bits_float(cell.mass), value_peak, mass_peak);
    sums[0] += tally.first_;
    sums[1] += tally.second_;
    sums[2] += tally.third_;
    sums[3] += tally.fourth_;
    sums[4] += tally.fifth_;
  }
#pragma unroll
  for (int field = 0; field < TALLY_COUNT; ++field) add_warp_sum(totals + FIRST_TALLY + field, sums[field]);
}

KERNEL(THREADS) plant(Cell* __restrict__ statistics, i64 trees, i64 row_count, i64 span,
                      const double* __restrict__ scales, i64 scale_step, const i64* __restrict__ rules,
                      i64 sample_key, i64* roots, u32* __restrict__ rows) {
  const auto [tree, start, end] = warp_stretch(row_count, span);
  if (tree >= trees) return;
  u32 sampled = 0;  // a bit for each of this lane's rows
  Cell sum = {};
  for (i64 row = start + lane_index(), turn = 0; row < end; row += WARP, ++turn) {
    Cell& cell = statistics[tree * row_count + row];
    const auto exact = formula_quantize(bits_float(cell.value), bits_float(cell.mass), scales + tree * scale_step, rules);
    cell = {exact.value_, exact.mass_};
    if (!formula_in_sample(sample_key, row, rules)) continue;
    sampled |= 1u << turn;
    sum = sum + Cell{exact.value_, exact.mass_};
  }
  i64* const root = roots + tree * NODE_FIELDS;
  add_warp_sum(root + VALUE, sum.value);
  add_warp_sum(root + MASS, sum.mass);
  u32* target = rows + warp_reserve(root + END, warp_sum(__popc(sampled)));
  for (i64 row = start; row < end; row += WARP, sampled >>= 1) warp_append(target, sampled & 1, row + lane_index());
}
