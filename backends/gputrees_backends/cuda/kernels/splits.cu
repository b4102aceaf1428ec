// Finds each node's best split in its histogram. Positive gains are compared as their bits.

struct Candidate { i64 gain, bin, missing_left; Cell left; };

HELPER void write_candidate(Candidate candidate, i64* best) {
  best[LEFT_VALUE] = candidate.left.value;
  best[LEFT_MASS] = candidate.left.mass;
  best[MISSING_LEFT] = candidate.missing_left;
  best[BIN] = candidate.bin;
}

// One feature's cells of one node. If it has a `parent`, they are yet to be found by subtraction.
struct Histogram {
  Cell* cells;
  const Cell *parent, *sibling;
  i64 bin_count;

  HELPER Cell complete(i64 bin) const {
    if (!parent) return cells[bin];
    const Cell cell = parent[bin] - sibling[bin];
    cells[bin] = cell;
    return cell;
  }
};

// A lane owns every 32nd bin, so the warp completes and scores the cells in one coalesced pass.
template <class Context> HELPER i64 scan_numbers(const Context& context, const Histogram& histogram, i64* best) {
  Candidate mine = {};
  Cell reached = {}, missing = {};
  for (i64 first = 0; first < histogram.bin_count; first += WARP) {
    const i64 bin = first + lane_index();
    Cell cell = bin < histogram.bin_count ? histogram.complete(bin) : Cell{};
    if (first == 0) missing = cell_of_lane(cell, 0);
    if (bin == 0) cell = {};
    if (!__ballot_sync(ALL_LANES, cell.mass != 0)) continue;
    const Cell below = reached + warp_running_sum(cell);
    reached = cell_of_lane(below, WARP - 1);
#pragma unroll 1
    for (int missing_left = 0; cell.mass && missing_left <= (missing.mass != 0); ++missing_left) {
      const Cell left = missing_left ? below + missing : below;
      const i64 gain = float_bits(formula_gain(context, left.value, left.mass));
      if (gain > mine.gain || (gain == mine.gain && missing_left < mine.missing_left))
        mine = {gain, bin, missing_left, left};
    }
  }
  const i64 top = warp_max(mine.gain);
  if (!top) return 0;
  // Among equal gains, missing rows on the right come first, and then the lowest bin.
  const i64 order = mine.gain == top ? mine.missing_left << 32 | mine.bin : 2ll << 32, least = -warp_max(-order);
  if (order == least) write_candidate({top, mine.bin, missing.mass ? mine.missing_left : NO_MISSING, mine.left}, best);
  __syncwarp();
  i64 following = 0;
  for (i64 first = (i64)(u32)least + 1; first < histogram.bin_count && !following; first += WARP) {
    const i64 bin = first + lane_index();
    const int found = first_lane(bin < histogram.bin_count && histogram.cells[bin].mass);
    if (found >= 0) following = first + found;
  }
  if (lane_index() == 0) best[NEXT_BIN] = following;
  return top;
}

// A category's place in the order of one direction; NaN if it is absent or may not be set apart.
template <class Context> HELPER double key_of(const Context& context, const Cell* cells, i64 bin_count, i64 code,
                                              i64 direction) {
  if (code >= bin_count || !cells[code].mass) return bits_float(-1);
  return (double)direction * formula_rank(context, cells[code].value, cells[code].mass);
}

// The warp keeps the first 32 categories in order, one to a lane, and shifts them up to insert a better one.
template <class Context> HELPER i64 scan_categories(const Context& context, const Cell* cells, i64 bin_count, i64* best) {
  static_assert(MOST_LISTED == WARP);
  i64 best_gain = 0, present = 0;
  for (i64 code = lane_index(); code < bin_count; code += WARP) present += cells[code].mass != 0;
  present = warp_sum(present);
  for (int direction = 1; direction >= -1; direction -= 2) {
    double key = 0;
    int code = -1;  // this lane holds no category yet
    for (int first = 0; first < bin_count; first += WARP) {
      const double offered = key_of(context, cells, bin_count, first + lane_index(), direction);
      const double worst = __shfl_sync(ALL_LANES, key, WARP - 1);
      const bool full = __shfl_sync(ALL_LANES, code, WARP - 1) >= 0;
      for (u32 due = __ballot_sync(ALL_LANES, full ? offered < worst : offered == offered); due; due &= due - 1) {
        const int from = __ffs(due) - 1;
        const double entrant = __shfl_sync(ALL_LANES, offered, from), key_below = __shfl_up_sync(ALL_LANES, key, 1);
        const int code_below = __shfl_up_sync(ALL_LANES, code, 1), place = first_lane(code < 0 || entrant < key);
        if (place < 0 || lane_index() < place) continue;
        key = lane_index() == place ? entrant : key_below;
        code = lane_index() == place ? first + from : code_below;
      }
    }
    const Cell left = warp_running_sum(code < 0 ? Cell{} : cells[code]);
    const int missing_at = first_lane(code == 0);
    const i64 missing_left = cells[0].mass ? missing_at >= 0 && missing_at <= lane_index() : NO_MISSING;
    const i64 gain =
        code < 0 ? 0 : float_bits(formula_subset_gain(context, left.value, left.mass, lane_index() + 1, present));
    const i64 top = warp_max(gain);
    if (top <= best_gain) continue;
    best_gain = top;
    if (lane_index() == first_lane(gain == top)) {
      write_candidate({gain, code, missing_left, left}, best);
      best[DIRECTION] = direction;
    }
    __syncwarp();
  }
  return best_gain;
}

// A warp owns one feature of one node.
KERNEL(THREADS, 2) scan_features(const i64* __restrict__ columns, i64 feature_count, const double* __restrict__ scales,
                              i64 scale_step, const i64* __restrict__ rules, const i64* __restrict__ nodes,
                              i64 node_count, Cell* histograms, const Cell* __restrict__ parents, i64 cell_count,
                              i64* candidates) {
  const i64 index = warp_index() / feature_count, feature = warp_index() % feature_count;
  if (index >= node_count) return;
  const i64 *const node = nodes + index * NODE_FIELDS, *const column = columns + feature * COLUMN_FIELDS;
  if (!node[OPEN]) return;
  Histogram histogram = {histograms + index * cell_count + column[OFFSET], nullptr, nullptr, column[BIN_COUNT]};
  if (node[SOURCE] >= 0) {
    histogram.parent = parents + node[SOURCE] * cell_count + column[OFFSET];
    histogram.sibling = histograms + (index ^ 1) * cell_count + column[OFFSET];
  }
  const bool considered = formula_considers(node, feature, rules), categorical = column[CATEGORICAL];
  if (histogram.parent && (categorical || !considered)) {
    for (i64 bin = lane_index(); bin < histogram.bin_count; bin += WARP) histogram.complete(bin);
    __syncwarp();
  }
  i64* const best = candidates + warp_index() * CANDIDATE_FIELDS;
  i64 gain = 0;
  if (considered) {
    const auto context = formula_prepare(node, feature, scales + node[TREE] * scale_step, rules);
    gain = categorical ? scan_categories(context, histogram.cells, histogram.bin_count, best)
                       : scan_numbers(context, histogram, best);
  }
  if (lane_index() == 0) best[GAIN] = gain;
}

// A warp owns one node: it picks the best feature and writes out a category set.
KERNEL(THREADS) pick_splits(const i64* __restrict__ columns, i64 feature_count, const double* __restrict__ scales,
                            i64 scale_step, const i64* __restrict__ rules, i64* nodes, i64 node_count,
                            const Cell* __restrict__ histograms, i64 cell_count, const i64* __restrict__ candidates,
                            i64* __restrict__ sets, i64 set_step) {
  const i64 index = warp_index();
  if (index >= node_count) return;
  i64* const node = nodes + index * NODE_FIELDS;
  if (!node[OPEN]) return;
  const i64* const offered = candidates + index * feature_count * CANDIDATE_FIELDS;
  i64 gain = 0, winner = 0;
  for (i64 feature = lane_index(); feature < feature_count; feature += WARP) {
    if (offered[feature * CANDIDATE_FIELDS + GAIN] <= gain) continue;
    gain = offered[feature * CANDIDATE_FIELDS + GAIN];
    winner = feature;
  }
  const i64 top = warp_max(gain);
  if (!top) return;
  winner = -warp_max(gain == top ? -winner : -feature_count);
  const i64 *const best = offered + winner * CANDIDATE_FIELDS, *const column = columns + winner * COLUMN_FIELDS;
  if (column[CATEGORICAL]) {
    const auto context = formula_prepare(node, winner, scales + node[TREE] * scale_step, rules);
    const Cell* const cells = histograms + index * cell_count + column[OFFSET];
    const i64 bin_count = column[BIN_COUNT], last = best[BIN];
    const double last_key = key_of(context, cells, bin_count, last, best[DIRECTION]);
    for (i64 word = 0; word < pieces(bin_count, 64); ++word) {
      u64 members = 0;
      for (int half = 0; half < 64; half += WARP) {
        const i64 code = word * 64 + half + lane_index();
        const double key = key_of(context, cells, bin_count, code, best[DIRECTION]);
        members |= (u64)__ballot_sync(ALL_LANES, key < last_key || (key == last_key && code <= last)) << half;
      }
      if (lane_index() == 0) sets[index * set_step + word] = (i64)members;
    }
  }
  if (lane_index() < CANDIDATE_FIELDS) node[lane_index()] = best[lane_index()];
  if (lane_index() == 0) node[FEATURE] = winner;
}
