// The functions of formulas/team.py, for a team of TEAM threads: a warp, or a whole block.

constexpr int TEAM_WARPS = TEAM / WARP;

HELPER i64 team_lane() { return threadIdx.x % TEAM; }

HELPER void meet() {
  if constexpr (TEAM_WARPS == 1) __syncwarp(); else __syncthreads();
}

// Unrolled, the loops of a team formula spill registers and take four times as long to compile.
#undef FORMULA_LOOP
#define FORMULA_LOOP _Pragma("unroll 1")

// A variable that holds a uniform record, and an assignment to it.
#define TEAM_LOCAL(type, name) __shared__ type name##of_team[THREADS / TEAM]; type& name = name##of_team[threadIdx.x / TEAM]

template <class Record> HELPER void publish(Record& variable, Record value) {
  meet();
  if (team_lane() == 0) variable = value;
  meet();
}

// Folds what the last lane of each warp in [first, stop) offers.
template <class Fold> HELPER i64 fold_warps(i64 offer, int first, int stop, i64 folded, Fold fold) {
  DYNAMIC_SHARED(i64, offers);
  if (lane_index() == WARP - 1) offers[threadIdx.x / WARP] = offer;
  __syncthreads();
  for (int warp = first; warp < stop; ++warp) folded = fold(folded, offers[warp]);
  __syncthreads();
  return folded;
}

HELPER i64 add_warps(i64 offer, int first, int stop) {
  return fold_warps(offer, first, stop, 0, [](i64 a, i64 b) { return a + b; });
}

HELPER i64 team_sum(i64 amount) {
  __syncwarp();
  amount = warp_sum(amount);
  return TEAM_WARPS == 1 ? amount : add_warps(amount, 0, TEAM_WARPS);
}

HELPER i64 team_max(i64 amount) {
  __syncwarp();
  amount = warp_max(amount);
  return TEAM_WARPS == 1 ? amount : fold_warps(amount, 0, TEAM_WARPS, amount, [](i64 a, i64 b) { return greater(a, b); });
}

HELPER i64 running_sum(i64 amount) {
  __syncwarp();
  amount = warp_running_sum(amount);
  return TEAM_WARPS == 1 ? amount : amount + add_warps(amount, 0, threadIdx.x / WARP);
}

HELPER i64 last_lane(i64 amount) {
  __syncwarp();
  return TEAM_WARPS == 1 ? __shfl_sync(ALL_LANES, amount, WARP - 1) : add_warps(amount, TEAM_WARPS - 1, TEAM_WARPS);
}

// Tasks differ greatly in size, so after its first a team takes the next that is left. Each task is followed by one
// ticket, and the last ticket clears the counter.
HELPER i64 next_task(i64* tickets, i64 teams, i64 count) {
  if (teams == count) return count;
  i64 ticket = 0;
  if (team_lane() == TEAM - 1) {
    ticket = fetch_add(tickets, 1);
    if (ticket == count - 1) fetch_add(tickets, -count);
  }
  return teams + last_lane(ticket);
}

// Lanes that name the same element sum among themselves, and the lowest of them updates it when its warp's turn comes.
HELPER i64 add_in_turn(i64* target, i64 index, i64 amount) {
  const u32 peers = __match_any_sync(ALL_LANES, index);
  const int leader = __ffs(peers) - 1;
  i64 below = 0, total = 0, before = 0;
  if (__ballot_sync(ALL_LANES, (u64)amount > 1)) {
    for (u32 rest = peers; __ballot_sync(ALL_LANES, rest != 0); rest &= rest - 1) {
      const int peer = __ffs(rest) - 1;
      const i64 offered = __shfl_sync(ALL_LANES, amount, peer);
      if (rest) total += offered;
      if (rest && peer < lane_index()) below += offered;
    }
  } else {  // sorting and dealing only count, which needs no turn for each peer
    const u32 ones = peers & __ballot_sync(ALL_LANES, amount != 0);
    total = __popc(ones);
    below = __popc(ones & ((1u << lane_index()) - 1));
  }
  meet();
  for (int warp = 0; warp < TEAM_WARPS; ++warp) {
    if (team_lane() == warp * WARP + leader) {
      before = target[index];
      target[index] = before + total;
    }
    meet();
  }
  return __shfl_sync(ALL_LANES, before, leader) + below;
}

HELPER i64 accumulate(i64* target, i64 index, i64 amount) {
  const i64 added = running_sum(amount), after = target[index] + added;
  meet();
  if (team_lane() == TEAM - 1) target[index] = after;
  meet();
  return after;
}

HELPER void team_add(i64* target, i64 index, i64 amount) { fetch_add(target + index, amount); }

HELPER void sort_few(const i64* keys, i64 count, i64* target) {
  meet();
  for (int at = team_lane(); at < count; at += TEAM) {
    const i64 key = keys[at];
    int place = 0;
    for (int other = 0; other < count; ++other) place += (keys[other] >> 32) < (key >> 32) + (other < at);
    target[place] = key;
  }
  meet();
}

HELPER i64 list_filled(const i64* table, i64 height, i64 width, i64 first, i64* target) {
  i64 count = 0;
  meet();
  for (i64 last = width - 1; last >= 0; last -= TEAM) {
    const i64 column = last - team_lane();
    bool filled = false;
    for (i64 row = 0; row < height && column >= 0; ++row) filled |= table[row * width + column] != 0;
    count += running_sum(filled);
    if (filled) target[count - 1] = first + column;
    count = last_lane(count);
  }
  return count;
}

// The functions of formulas/packs.py. A pack is one float.

HELPER double repeated(double value) { return value; }
HELPER double highest(double pack) { return pack; }
HELPER double first_of(double pack) { return pack; }
HELPER double fields_at(const i64* words, i64 index, i64 shift, i64 mask) { return (words[index] >> shift) & mask; }

HELPER double nan_unless_within(double tested, double least, double most, double value) {
  return least <= tested && tested <= most ? value : bits_float(-1);
}

HELPER double keep_best(double best, double score, double tag, i64 mask) {
  const double tagged = bits_float((float_bits(score) & ~mask) | ((i64)tag & mask));
  return tagged > best ? tagged : best;
}

HELPER void store_pack(i64* target, double pack) { *target = float_bits(pack); }

template <int ROWS> HELPER void sum_above_rows(const i64* keys, i64 width, const i64* bounds, const i64* amounts, i64 count, i64* target) {
  i64 own[ROWS], sums[ROWS] = {};
  for (int row = 0; row < ROWS; ++row) own[row] = bounds[row * width];
  FORMULA_LOOP for (int other = 0; other < count; ++other)
    for (int row = 0; row < ROWS; ++row) sums[row] += keys[other * width] > own[row] ? amounts[other] : 0;
  for (int row = 0; row < ROWS; ++row) target[row * width] = sums[row];
}

#define sum_above_one sum_above_rows<1>
#define sum_above_bounds sum_above_rows<BOUND_ROWS>

HELPER void sum_above(const i64* keys, const i64* amounts, i64 count, i64* target) {
  meet();
  for (int at = team_lane(); at < count; at += TEAM) {
    const i64 key = keys[at];
    i64 sum = 0;
    for (int other = 0; other < count; ++other) sum += keys[other] > key ? amounts[other] : 0;
    target[at] = sum;
  }
  meet();
}
