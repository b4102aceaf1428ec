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

// 64-bit shared atomics are a compare-and-swap loop, so a sum is two 32-bit planes. A small amount, of either
// sign, leaves the high plane alone unless the low one wraps.
HELPER void add_shared(u32* low_plane, i64 amount) {
  const u32 low = (u32)amount, before = atomicAdd(low_plane, low);
  const u32 high = (u32)(amount >> 32) + (before + low < before);
  if (high) atomicAdd(low_plane + SHARED_CELLS, high);
}

HELPER i64 take_shared(u32* low_plane) {
  const i64 sum = (i64)((u64)low_plane[SHARED_CELLS] << 32 | low_plane[0]);
  low_plane[0] = low_plane[SHARED_CELLS] = 0;
  return sum;
}

HELPER void add_global(Cell* target, Cell cell) {
  fetch_add(&target->value, cell.value);
  fetch_add(&target->mass, cell.mass);
}

// Moves part p of the word to p ^ turn, with selects: indexing by a variable would leave the registers.
HELPER Word turned(Word word, int turn) {
  if (turn & 1) word = {{word.parts[1], word.parts[0], word.parts[3], word.parts[2]}};
  if (turn & 2) word = {{word.parts[2], word.parts[3], word.parts[0], word.parts[1]}};
  return word;
}

// A block owns one word's features over one tile of `rows`, and serves each node to be built that overlaps the tile;
// so a level needs no plan. A thread owns a row at a time. Lanes take a word's features in different orders, and a
// shared cell is at code * CODES + feature, so few lanes meet in a bank even when all rows have the same codes.
KERNEL(HISTOGRAM_THREADS, 2) build_histograms(
    const Word* __restrict__ by_row, i64 row_count, const i64* __restrict__ columns, i64 feature_count,
    const Cell* __restrict__ statistics, const u32* __restrict__ rows, i64 tile, const i64* __restrict__ nodes,
    i64 node_count, Cell* histograms, i64 cell_count) {
  DYNAMIC_SHARED(u32, planes);
  u32 *const values = planes, *const masses = planes + 2 * SHARED_CELLS;
  const i64 words = pieces(feature_count, CODES), word = blockIdx.x % words;
  const i64 tile_start = blockIdx.x / words * tile, tile_end = tile_start + tile;
  const i64* const word_columns = columns + word * CODES * COLUMN_FIELDS;
  const int present = (int)lesser(CODES, feature_count - word * CODES), turn = threadIdx.x % CODES;
  u32 narrow = 0;  // the features whose bins fit in shared memory
  for (int place = 0; place < present; ++place)
    narrow |= (u32)(word_columns[place * COLUMN_FIELDS + BIN_COUNT] <= SHARED_BINS) << place;
  bool cleared = false;

  i64 index = first_where(node_count, [&](i64 at) { return nodes[at * NODE_FIELDS + END] > tile_start; });
  for (; index < node_count && nodes[index * NODE_FIELDS + START] < tile_end; ++index) {
    const i64* const node = nodes + index * NODE_FIELDS;
    if (node[SOURCE] != BUILD) continue;
    const i64 start = greater(node[START], tile_start), end = lesser(node[END], tile_end);
    const Cell* const cells = statistics + node[TREE] * row_count;
    Cell* const histogram = histograms + index * cell_count;
    const u32 on_chip = end - start >= LEAST_SHARED_ROWS ? narrow : 0;
    if (on_chip) {
      if (!cleared)
        for (int at = threadIdx.x; at < 4 * SHARED_CELLS; at += HISTOGRAM_THREADS) planes[at] = 0;
      cleared = true;
      __syncthreads();
    }
    for (i64 position = start + threadIdx.x; position < end; position += HISTOGRAM_THREADS) {
      const i64 row = rows[position];
      const Cell cell = cells[row];
      const Word codes = turned(by_row[row * words + word], turn / CODES_PER_PART);
#pragma unroll
      for (int step = 0; step < CODES; ++step) {
        const int place = step ^ turn;
        const u32 code = (Code)(codes.parts[step / CODES_PER_PART] >> (place % CODES_PER_PART * CODE_BITS));
        if (!(on_chip >> place & 1)) continue;
        add_shared(values + code * CODES + place, cell.value);
        add_shared(masses + code * CODES + place, cell.mass);
      }
      for (u32 rest = ((1u << present) - 1) & ~on_chip; rest; rest &= rest - 1) {
        const int place = __ffs(rest) - 1;
        const Code code = ((const Code*)(by_row + row * words + word))[place];
        add_global(histogram + word_columns[place * COLUMN_FIELDS + OFFSET] + code, cell);
      }
    }
    if (!on_chip) continue;
    __syncthreads();
    for (int at = threadIdx.x; at < SHARED_CELLS; at += HISTOGRAM_THREADS) {
      const Cell sum = {take_shared(values + at), take_shared(masses + at)};
      if (sum.mass) add_global(histogram + word_columns[turn * COLUMN_FIELDS + OFFSET] + at / CODES, sum);
    }
  }
}
