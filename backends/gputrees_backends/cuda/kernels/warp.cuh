// Work that the 32 lanes of a warp do together. Every lane must make the call.

[[maybe_unused]] constexpr u32 ALL_LANES = 0xffffffffu;

HELPER int lane_index() { return threadIdx.x % WARP; }
HELPER i64 warp_index() { return thread_index() / WARP; }

HELPER i64 warp_sum(i64 value) {
  for (int distance = WARP / 2; distance; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
  return value;
}

HELPER i64 warp_max(i64 value) {
  for (int distance = WARP / 2; distance; distance /= 2)
    value = greater(value, __shfl_xor_sync(ALL_LANES, value, distance));
  return value;
}

// The sum over this lane and those below it.
HELPER i64 warp_running_sum(i64 value) {
  for (int distance = 1; distance < WARP; distance *= 2) {
    const i64 below = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane_index() >= distance) value += below;
  }
  return value;
}

HELPER Cell warp_running_sum(Cell cell) { return {warp_running_sum(cell.value), warp_running_sum(cell.mass)}; }

HELPER Cell cell_of_lane(Cell cell, int lane) {
  return {__shfl_sync(ALL_LANES, cell.value, lane), __shfl_sync(ALL_LANES, cell.mass, lane)};
}

// The lowest lane in which `holds`; -1 if there is none.
HELPER int first_lane(bool holds) { return __ffs(__ballot_sync(ALL_LANES, holds)) - 1; }

// Adds `amount` to a cursor once for the warp, and gives every lane the old position.
HELPER i64 warp_reserve(i64* cursor, i64 amount) {
  const i64 position = lane_index() == 0 ? fetch_add(cursor, amount) : 0;
  return __shfl_sync(ALL_LANES, position, 0);
}

// Writes `item` to the next free places from `target`, in lane order, for the lanes that `take` one.
HELPER void warp_append(u32*& target, bool take, u32 item) {
  const u32 takers = __ballot_sync(ALL_LANES, take);
  if (take) target[__popc(takers & ((1u << lane_index()) - 1))] = item;
  target += __popc(takers);
}
