// Counts what emulated kernels ask of memory. g++'s -fsanitize=thread calls these hooks at every load and store.
// Lanes run one after another, so their accesses are kept, and then replayed in step as a warp would make them.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <unordered_map>
#include <vector>

namespace {

using Address = uintptr_t;
constexpr int LANES = 32, SECTOR = 32, BANKS = 32;
enum Kind { READ, WRITE, ATOMIC };
// In the order of `Traffic` in meter.py.
enum Count { LAUNCH_BYTES, BLOCK_BYTES, WARP_BYTES, ATOMIC_SECTORS, SHARED_ATOMICS, SHARED_PASSES, LONGEST, COUNTS };

struct Region {
  Address start, end;
  std::vector<uint32_t> last_block[2];  // to read each sector, and to write it; blocks count from 1
};
struct Access { Address code, address; Kind kind; Region* region; };  // no region: shared memory

std::vector<Region> regions;
Address shared_start, shared_end;
const unsigned* thread;
std::vector<Access> traces[LANES];
uint32_t block;
int64_t counts[COUNTS], warp_steps[LANES];

void note(const void* pointer, Kind kind, void* caller) {
  const Address address = (Address)pointer, code = (Address)caller;
  if (!thread) return;
  std::vector<Access>& trace = traces[*thread % LANES];
  if (address >= shared_start && address < shared_end) return trace.push_back({code, address, kind, nullptr});
  for (Region& region : regions) {
    if (address < region.start || address >= region.end) continue;
    // g++ splits the 16-byte accesses that a GPU makes whole.
    const Access* last = trace.empty() ? nullptr : &trace.back();
    const bool other_half = last && kind != ATOMIC && last->kind == kind && last->code < code &&
                            ((last->address - region.start) ^ (address - region.start)) == 8;
    if (!other_half) trace.push_back({code, address, kind, &region});
    return;
  }
}

// A bank serves one word in a pass. Lanes that load the same word share the pass; atomics never do.
void count_shared(const std::vector<Access>& lanes) {
  int passes[BANKS] = {};
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const Address word = lanes[lane].address / 4;
    const auto same = [&](const Access& other) { return other.address / 4 == word; };
    passes[word % BANKS] += lanes[0].kind == ATOMIC || std::none_of(lanes.begin(), lanes.begin() + lane, same);
  }
  counts[SHARED_PASSES] += *std::max_element(passes, passes + BANKS);
  if (lanes[0].kind == ATOMIC) counts[SHARED_ATOMICS] += lanes.size();
}

void count_global(const std::vector<Access>& lanes) {
  uint32_t* seen[LANES];
  int sectors = 0;
  for (const Access& access : lanes) {
    if (!access.region) continue;
    const Address sector = (access.address - access.region->start) / SECTOR;  // a GPU's arrays start on one
    uint32_t* const last = &access.region->last_block[access.kind != READ][sector];
    if (std::find(seen, seen + sectors, last) != seen + sectors) continue;
    seen[sectors++] = last;
    counts[LAUNCH_BYTES] += SECTOR * !*last;
    counts[BLOCK_BYTES] += SECTOR * (*last != block);
    *last = block;
  }
  counts[WARP_BYTES] += SECTOR * sectors;
  if (lanes[0].kind == ATOMIC) counts[ATOMIC_SECTORS] += sectors;
}

}  // namespace

extern "C" {

void meter_watch(Address start, Address end) {
  const std::vector<uint32_t> untouched((end - start) / SECTOR + 1);
  regions.push_back({start, end, {untouched, untouched}});
}

void meter_block(const unsigned* thread_index, const char* shared, size_t shared_bytes) {
  thread = thread_index;
  shared_start = (Address)shared;
  shared_end = shared_start + shared_bytes;
  ++block;
  memset(warp_steps, 0, sizeof warp_steps);
}

// The lanes that are earliest in the code go first. One that is to repeat a loop waits at its end for the others.
void meter_replay(int warp) {
  std::unordered_map<Address, Address> loop_ends;
  for (const auto& trace : traces)
    for (size_t at = 1; at < trace.size(); ++at)
      if (trace[at].code <= trace[at - 1].code)
        loop_ends[trace[at].code] = std::max(loop_ends[trace[at].code], trace[at - 1].code);
  using Place = std::pair<Address, Address>;
  constexpr Place DONE = {UINTPTR_MAX, 0};
  size_t next[LANES] = {};
  const auto place_of = [&](int lane) -> Place {
    if (next[lane] == traces[lane].size()) return DONE;
    const Address code = traces[lane][next[lane]].code;
    if (next[lane] && code <= traces[lane][next[lane] - 1].code) return {loop_ends[code], ~code};
    return {code, 0};
  };
  Place places[LANES];
  for (int lane = 0; lane < LANES; ++lane) places[lane] = place_of(lane);
  std::vector<Access> together;
  for (Place first; (first = *std::min_element(places, places + LANES)) != DONE; together.clear()) {
    if (first.second) {
      std::replace(places, places + LANES, first, Place{~first.second, 0});
      continue;
    }
    for (int lane = 0; lane < LANES; ++lane) {
      if (places[lane] != first) continue;
      together.push_back(traces[lane][next[lane]++]);
      places[lane] = place_of(lane);
    }
    (together[0].region ? count_global : count_shared)(together);
    counts[LONGEST] = std::max(counts[LONGEST], ++warp_steps[warp]);
  }
  for (auto& trace : traces) trace.clear();
}

// Hands over a launch's counts, and forgets it.
void meter_take(int64_t* taken) {
  memcpy(taken, counts, sizeof counts);
  memset(counts, 0, sizeof counts);
  regions.clear();
  thread = nullptr;
  block = 0;
}

void meter_atomic(const void* target, void* caller) { note(target, ATOMIC, caller); }

#define HOOKS(size)                                                                                \
  void __tsan_read##size(void* pointer) { note(pointer, READ, __builtin_return_address(0)); }      \
  void __tsan_write##size(void* pointer) { note(pointer, WRITE, __builtin_return_address(0)); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16) HOOKS(_range)
void __tsan_init() {}
}
