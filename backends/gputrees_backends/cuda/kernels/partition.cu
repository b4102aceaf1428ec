// Moves the rows of split nodes to their children.

// A warp owns `span` positions of `rows`, at most 32 to a lane, and serves each split node that overlaps them. It
// notes each row's side in a bit, reserves room in both children at once, and writes the rows out in order.
KERNEL(THREADS) partition(const Code* __restrict__ by_column, i64 feature_step, i64 row_step,
                          const i64* __restrict__ parents, const i64* __restrict__ split,
                          i64* children, i64 split_count, const i64* __restrict__ sets,
                          const u32* __restrict__ rows, i64 span, u32* __restrict__ target) {
  const i64 span_start = warp_index() * span, span_end = span_start + span;
  i64 index = first_where(split_count, [&](i64 at) {
    return split[at] == NO_SPLIT || parents[split[at] * NODE_FIELDS + END] > span_start;
  });
  for (; index < split_count && split[index] != NO_SPLIT; ++index) {
    const i64* const node = parents + split[index] * NODE_FIELDS;
    if (node[START] >= span_end) return;
    i64 *const left = children + 2 * index * NODE_FIELDS, *const right = left + NODE_FIELDS;
    if (!left[OPEN] && !right[OPEN]) continue;
    const i64 start = greater(node[START], span_start), bound = node[BOUND], link = node[LINK];
    const int size = (int)(lesser(node[END], span_end) - start);
    const u32* const source = rows + start;
    const Code* const codes = by_column + formula_feature_of(link) * feature_step;
    u32 rightward = 0;
#pragma unroll 8
    for (int at = lane_index(); at < size; at += WARP)
      rightward |= (u32)formula_goes_right(bound, link, (i64)codes[source[at] * row_step], sets) << (at / WARP);
    const i64 right_count = warp_sum(__popc(rightward));
    u32* lefts = target + warp_reserve(left + END, size - right_count);
    u32* rights = target + warp_reserve(right + START, -right_count) - right_count;
    for (int first = 0; first < size; first += WARP, rightward >>= 1) {
      const bool inside = first + lane_index() < size;
      const u32 row = inside ? source[first + lane_index()] : 0;
      warp_append(lefts, inside && !(rightward & 1), row);
      warp_append(rights, rightward & 1, row);
    }
  }
}
