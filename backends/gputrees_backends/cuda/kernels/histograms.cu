// Sums rows into histograms. A row's codes are stored together, padded to whole 16-byte words.

constexpr int CODES = WORD_BYTES / sizeof(Code);  // features in a word
constexpr int CODES_PER_PART = CODES / 4;
constexpr int CODE_BITS = 8 * sizeof(Code);
constexpr int SHARED_BINS = SHARED_CELLS / CODES;  // a feature with more is summed in global memory
// With fewer rows, clearing and flushing shared memory would cost more than adding to global memory.
constexpr int LEAST_SHARED_ROWS = 192;

// A thread owns one word of one row.
KERNEL(THREADS) group_rows(const Code* __restrict__ by_column, i64 row_count, i64 feature_count,
                           Word* __restrict__ by_row) {
  const i64 words = pieces(feature_count, CODES);
  const i64 row = blockIdx.x / words * THREADS + threadIdx.x, word = blockIdx.x % words;
  if (row >= row_count) return;
  Word codes = {};
#pragma unroll
  for (int place = 0; place < CODES; ++place) {
    const i64 feature = word * CODES + place;
    const u32 code = feature < feature_count ? by_column[feature * row_count + row] : 0;
    codes.parts[place / CODES_PER_PART] |= code << (place % CODES_PER_PART * CODE_BITS);
  }
  by_row[row * words + word] = codes;
}

// A thread owns one cell of one node.
KERNEL(THREADS) clear_histograms(const i64* __restrict__ nodes, i64 cell_count, Cell* __restrict__ histograms) {
  const i64 blocks = pieces(cell_count, THREADS);
  const i64 node = blockIdx.x / blocks, cell = blockIdx.x % blocks * THREADS + threadIdx.x;
  if (cell < cell_count && nodes[node * NODE_FIELDS + SOURCE] == BUILD) histograms[node * cell_count + cell] = {};
}

// Shared memory has two planes, for the low and the high words of the sums, as 64-bit shared atomics are a
// compare-and-swap loop. In each, a bin has its features' values and then their masses: 32 banks for 8-bit codes.
constexpr int BIN_WORDS = 2 * CODES;
constexpr int PLANE = 2 * SHARED_CELLS;

// Some lane always has a mass's high word to add, so a test for zero would save no pass, and would wait for the atomic.
HELPER void add_shared(u32* low_word, i64 amount) {
  const u32 before = atomicAdd(low_word, (u32)amount);
  atomicAdd(low_word + PLANE, (u32)(((u64)amount + before) >> 32));
}

HELPER i64 take_shared(u32* low_word) {
  const i64 sum = (i64)((u64)low_word[PLANE] << 32 | low_word[0]);
  low_word[0] = low_word[PLANE] = 0;
  return sum;
}

// Some of a node's rows, and one word's features. Sets of those features have a bit for each place in the word.
struct Stretch {
  const u32* __restrict__ rows;
  int size;
  const Cell* __restrict__ cells;
  const Word* __restrict__ codes;  // of row 0
  u32 words;
  const i64* __restrict__ columns;
  Cell* histogram;

  HELPER const Word* word_of(u32 row) const { return codes + (u64)row * words; }
  HELPER Code code_of(u32 row, int place) const { return ((const Code*)word_of(row))[place]; }
  HELPER Cell* bins_of(int place) const { return histogram + columns[place * COLUMN_FIELDS + OFFSET]; }
};

// A thread owns the value or the mass of one feature, so that the two reach their sector in one request.
HELPER void add_off_chip(const Stretch& stretch, u32 features) {
  const int sharers = 2 * __popc(features), rows_at_once = HISTOGRAM_THREADS / sharers, half = threadIdx.x % 2;
  const int first = threadIdx.x / sharers;
  if (first >= rows_at_once || first >= stretch.size) return;
  for (int skipped = threadIdx.x % sharers / 2; skipped; --skipped) features &= features - 1;
  const int place = __ffs(features) - 1;
  i64* const sums = (i64*)stretch.bins_of(place) + half;
#pragma unroll 4
  for (int at = first; at < stretch.size; at += rows_at_once) {
    const u32 row = stretch.rows[at];
    fetch_add(sums + 2 * (i64)stretch.code_of(row, place), ((const i64*)(stretch.cells + row))[half]);
  }
}

// Moves the code at each place to place ^ turn. Parts move by selects: a variable index would leave the registers.
HELPER Word turned(Word word, u32 turn) {
  if (turn & CODES_PER_PART) word = {{word.parts[1], word.parts[0], word.parts[3], word.parts[2]}};
  if (turn & 2 * CODES_PER_PART) word = {{word.parts[2], word.parts[3], word.parts[0], word.parts[1]}};
  const u32 bytes = 0x3210 ^ 0x1111 * (turn * sizeof(Code) % 4);
#pragma unroll
  for (int part = 0; part < 4; ++part) word.parts[part] = __byte_perm(word.parts[part], 0, bytes);
  return word;
}

// Lanes take the features in different orders, and half of them the mass before the value, so with 8-bit codes no two
// ever meet in a bank. A feature that is absent or too wide is added like the others, and is never flushed.
HELPER void add_row(Word codes, Cell cell, u32* planes) {
  const u32 turn = threadIdx.x % BIN_WORDS;
  const i64 first = turn < CODES ? cell.value : cell.mass, second = turn < CODES ? cell.mass : cell.value;
  codes = turned(codes, turn);
#pragma unroll
  for (u32 step = 0; step < CODES; ++step) {
    const u32 bin = (codes.parts[step / CODES_PER_PART] >> (step % CODES_PER_PART * CODE_BITS)) % SHARED_BINS;
    const u32 offset = bin * (4 * BIN_WORDS) | 4 * turn;  // in bytes, which saves two multiplications
    add_shared((u32*)((char*)planes + (offset ^ 4 * step)), first);
    add_shared((u32*)((char*)planes + (offset ^ 4 * (step + CODES))), second);
  }
}

// A thread owns a row at a time, and loads the next while it adds.
HELPER void add_on_chip(const Stretch& stretch, u32* planes) {
  const auto row_at = [&](int at) { return stretch.rows[at < stretch.size ? at : stretch.size - 1]; };
  u32 next_row = row_at(threadIdx.x);
  Cell next_cell = stretch.cells[next_row];
  Word next_codes = *stretch.word_of(next_row);
  next_row = row_at(threadIdx.x + HISTOGRAM_THREADS);
#pragma unroll 1
  for (int at = threadIdx.x; at < stretch.size; at += HISTOGRAM_THREADS) {
    const Cell cell = next_cell;
    const Word codes = next_codes;
    next_cell = stretch.cells[next_row];
    next_codes = *stretch.word_of(next_row);
    next_row = row_at(at + 2 * HISTOGRAM_THREADS);
    add_row(codes, cell, planes);
  }
}

// Four threads own a feature's two bins at a time, which fill a sector.
HELPER void flush(const Stretch& stretch, u32 features, u32* planes) {
  const int half = threadIdx.x % 2, place = threadIdx.x / 4 % CODES;
  if (!(features >> place & 1)) return;
  const int bin_count = (int)stretch.columns[place * COLUMN_FIELDS + BIN_COUNT];
  i64* const sums = (i64*)stretch.bins_of(place) + half;
  const int first_bin = threadIdx.x / (4 * CODES) * 2 + threadIdx.x / 2 % 2;
  for (int bin = first_bin; bin < bin_count; bin += HISTOGRAM_THREADS / BIN_WORDS) {
    const i64 sum = take_shared(planes + bin * BIN_WORDS + half * CODES + place);
    if (sum) fetch_add(sums + 2 * bin, sum);
  }
}

// A block owns one word's features over one tile of `rows`, and serves each node to be built that overlaps the tile;
// so a level needs no plan.
KERNEL(HISTOGRAM_THREADS, 2) build_histograms(
    const Word* __restrict__ by_row, i64 row_count, const i64* __restrict__ columns, i64 feature_count,
    const Cell* __restrict__ statistics, const u32* __restrict__ rows, i64 tile, const i64* __restrict__ nodes,
    i64 node_count, Cell* __restrict__ histograms, i64 cell_count) {
  DYNAMIC_SHARED(u32, planes);
  const u32 words = (u32)pieces(feature_count, CODES), word = blockIdx.x % words;
  const i64 tile_start = blockIdx.x / words * tile, tile_end = tile_start + tile;
  const i64* const word_columns = columns + (i64)word * CODES * COLUMN_FIELDS;
  const bool is_present = lane_index() < lesser(CODES, feature_count - (i64)word * CODES);
  const bool is_narrow = is_present && word_columns[lane_index() * COLUMN_FIELDS + BIN_COUNT] <= SHARED_BINS;
  const u32 present = __ballot_sync(ALL_LANES, is_present), narrow = __ballot_sync(ALL_LANES, is_narrow);
  bool cleared = false;

  int index = (int)first_where(node_count, [&](i64 at) { return nodes[at * NODE_FIELDS + END] > tile_start; });
  for (; index < node_count && nodes[(i64)index * NODE_FIELDS + START] < tile_end; ++index) {
    const i64* const node = nodes + (i64)index * NODE_FIELDS;
    if (node[SOURCE] != BUILD) continue;
    const i64 start = greater(node[START], tile_start);
    const Stretch stretch = {rows + start, (int)(lesser(node[END], tile_end) - start),
                             statistics + node[TREE] * row_count, by_row + word, words, word_columns,
                             histograms + index * cell_count};
    const u32 on_chip = stretch.size >= LEAST_SHARED_ROWS ? narrow : 0;
    if (present != on_chip) add_off_chip(stretch, present ^ on_chip);
    if (!on_chip) continue;
    for (int at = threadIdx.x; at < 2 * PLANE && !cleared; at += HISTOGRAM_THREADS) planes[at] = 0;
    cleared = true;
    __syncthreads();
    add_on_chip(stretch, planes);
    __syncthreads();
    flush(stretch, on_chip, planes);
  }
}
