// Finds each node's best split in its histogram. Positive gains are compared as their bits.

struct Candidate { i64 gain, bin, missing_left; Cell left; };

// If `mine` beats `best` in any lane, the lowest lane with the highest gain writes its candidate, and true is returned.
HELPER bool offer(Candidate mine, i64& best_gain, i64* best) {
  const i64 top = warp_max(mine.gain);
  if (top <= best_gain) return false;
  best_gain = top;
  if (lane_index() == first_lane(mine.gain == top)) {
    best[LEFT_VALUE] = mine.left.value;
    best[LEFT_MASS] = mine.left.mass;
    best[MISSING_LEFT] = mine.missing_left;
    best[BIN] = mine.bin;
  }
  __syncwarp();
  return true;
}

// A lane owns a run of consecutive bins, so the warp needs one running sum whatever their number.
template <class Context> HELPER i64 scan_numbers(const Context& context, const Cell* cells, i64 bin_count, i64* best) {
  const i64 run = pieces(bin_count - 1, WARP), start = 1 + lane_index() * run, end = lesser(start + run, bin_count);
  Cell own = {};
  for (i64 bin = start; bin < end; ++bin) own = own + cells[bin];
  const Cell below = warp_running_sum(own) - own, missing = cells[0];
  i64 best_gain = 0;
  for (int missing_left = 0; missing_left <= (missing.mass != 0); ++missing_left) {
    Candidate mine = {0, 0, missing.mass ? missing_left : NO_MISSING, {}};
    Cell left = missing_left ? below + missing : below;
    for (i64 bin = start; bin < end; ++bin) {
      const Cell cell = cells[bin];
      if (!cell.mass) continue;
      left = left + cell;
      const i64 gain = float_bits(formula_gain(context, left.value, left.mass));
      if (gain > mine.gain) mine = {gain, bin, mine.missing_left, left};
    }
    offer(mine, best_gain, best);
  }
  if (!best_gain) return 0;
  i64 following = 0;
  for (i64 first = best[BIN] + 1; first < bin_count && !following; first += WARP) {
    const int found = first_lane(first + lane_index() < bin_count && cells[first + lane_index()].mass);
    if (found >= 0) following = first + found;
  }
  if (lane_index() == 0) best[NEXT_BIN] = following;
  return best_gain;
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
    if (offer({gain, code, missing_left, left}, best_gain, best) && lane_index() == 0) best[DIRECTION] = direction;
  }
  return best_gain;
}

// A warp owns one feature of one node.
KERNEL(THREADS) scan_features(const i64* __restrict__ columns, i64 feature_count, const double* __restrict__ scales,
                              i64 scale_step, const i64* __restrict__ rules, const i64* __restrict__ nodes,
                              i64 node_count, Cell* histograms, const Cell* __restrict__ parents, i64 cell_count,
                              i64* candidates) {
  const i64 index = warp_index() / feature_count, feature = warp_index() % feature_count;
  if (index >= node_count) return;
  const i64 *const node = nodes + index * NODE_FIELDS, *const column = columns + feature * COLUMN_FIELDS;
  if (!node[OPEN]) return;
  const i64 bin_count = column[BIN_COUNT];
  Cell* const cells = histograms + index * cell_count + column[OFFSET];
  if (node[SOURCE] >= 0) {
    const Cell* const parent = parents + node[SOURCE] * cell_count + column[OFFSET];
    const Cell* const sibling = histograms + (index ^ 1) * cell_count + column[OFFSET];
    for (i64 bin = lane_index(); bin < bin_count; bin += WARP) cells[bin] = parent[bin] - sibling[bin];
    __syncwarp();
  }
  i64* const best = candidates + warp_index() * CANDIDATE_FIELDS;
  i64 gain = 0;
  if (formula_considers(node, feature, rules)) {
    const auto context = formula_prepare(node, feature, scales + node[TREE] * scale_step, rules);
    gain = column[CATEGORICAL] ? scan_categories(context, cells, bin_count, best)
                               : scan_numbers(context, cells, bin_count, best);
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
