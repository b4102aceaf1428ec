// CUDA C++ on one CPU core: a fiber for each thread, one block at a time. A warp runs as far as it can before the next
// one starts, and so does a lane, so code that lacks a barrier gives wrong results in one of the two orders.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define fabs __builtin_fabs  // <math.h> would take most of the time of a small kernel's build
#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time
#define EXPORTED extern "C" __attribute__((visibility("default")))
#define DYNAMIC_SHARED(type, name) type* const name = (type*)emulator::shared

#ifdef METERED  // see meter.cpp
extern "C" void meter_block(const unsigned*, const char*, size_t), meter_replay(int), meter_atomic(const void*, void*);
#define METER(call) meter_##call
#define __forceinline__ inline __attribute__((always_inline))
#define ATOMIC __attribute__((noinline, no_sanitize("thread")))
#else
#define METER(call)
#define __forceinline__ inline
#define ATOMIC
#endif

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim;

namespace emulator {

enum State { RUNNING, AT_BARRIER, AT_WARP, FINISHED };
enum Outcome { FINE, DIVERGENT_WARP, DIVERGENT_BARRIER };
constexpr int MOST_THREADS = 1024, LANES = 32, POISON = 0xA5;
constexpr size_t STACK = (1 << 15) + 64;  // the odd cache line spreads the stacks over the cache's sets

#ifdef __x86_64__
// swapcontext makes a system call each time, which is ten times slower.
struct Context { void* stack; };
extern "C" __attribute__((visibility("hidden"))) void swap_context(Context* from, Context* to);
asm(".pushsection .text\nswap_context: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov (%rsi), %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n.popsection");
__attribute__((no_sanitize("address"))) static void make_context(Context* context, char* stack, void (*entry)()) {
  void** top = (void**)(stack + STACK) - 2;
  *top = (void*)entry;
  context->stack = top - 6;
}
#else
using Context = ucontext_t;
static void swap_context(Context* from, Context* to) { swapcontext(from, to); }
static void make_context(Context* context, char* stack, void (*entry)()) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = STACK;
  makecontext(context, entry, 0);
}
#endif

struct Thread { Context context; State state; int line; unsigned long long offered; };
static Thread threads[MOST_THREADS];
static Context scheduler;
static unsigned long long exchanged[LANES];
static char *stacks, *shared;
static size_t shared_size;
static void (*body)(void**);
static void** arguments;

static void pause(State state, int line) {
  Thread& thread = threads[threadIdx.x];
  thread.state = state;
  thread.line = line;
  swap_context(&thread.context, &scheduler);
}

static void entry() {
  body(arguments);
  pause(FINISHED, 0);
}

template <class T> T shuffle(T value, int lane, int line) {
  memcpy(&threads[threadIdx.x].offered, &value, sizeof value);
  pause(AT_WARP, line);
  if (lane >= 0 && lane < LANES) memcpy(&value, &exchanged[lane], sizeof value);
  return value;
}

static unsigned ballot(bool holds, int line) {
  shuffle<unsigned long long>(holds, 0, line);
  unsigned bits = 0;
  for (int lane = 0; lane < LANES; ++lane) bits |= (unsigned)exchanged[lane] << lane;
  return bits;
}

static unsigned match(unsigned long long value, int line) {
  shuffle(value, 0, line);
  unsigned bits = 0;
  for (int lane = 0; lane < LANES; ++lane) bits |= (unsigned)(exchanged[lane] == value) << lane;
  return bits;
}

static bool all_alike(const Thread* group, int count) {
  for (int at = 1; at < count; ++at)
    if (group[at].state != group[0].state || group[at].line != group[0].line) return false;
  return true;
}

// Runs a warp to its next barrier or its end. False if its lanes do not all meet at a warp operation.
static bool run_warp(int first, bool reverse) {
  for (;;) {
    bool any_at_warp = false;
    for (int turn = 0; turn < LANES; ++turn) {
      threadIdx.x = first + (reverse ? LANES - 1 - turn : turn);
      swap_context(&scheduler, &threads[threadIdx.x].context);
      any_at_warp |= threads[threadIdx.x].state == AT_WARP;
    }
    METER(replay(first / LANES));
    if (!any_at_warp) return true;
    if (!all_alike(threads + first, LANES)) return false;
    for (int lane = 0; lane < LANES; ++lane) exchanged[lane] = threads[first + lane].offered;
  }
}

static Outcome run_block(bool reverse) {
  const int count = blockDim.x;
  for (int at = 0; at < count; ++at) make_context(&threads[at].context, stacks + at * STACK, entry);
  do {
    for (int first = 0; first < count; first += LANES)
      if (!run_warp(reverse ? count - LANES - first : first, reverse)) return DIVERGENT_WARP;
    if (!all_alike(threads, count)) return DIVERGENT_BARRIER;
  } while (threads[0].state != FINISHED);
  return FINE;
}

static int launch(void (*kernel)(void**), unsigned blocks, unsigned block_threads, size_t shared_bytes, bool reverse,
                  void** values) {
  if (!stacks) stacks = (char*)aligned_alloc(64, STACK * MOST_THREADS);
  shared = (char*)malloc(shared_bytes + !shared_bytes);  // its own allocation, so that ASan guards its ends
  shared_size = shared_bytes;
  body = kernel;
  arguments = values;
  blockDim.x = block_threads;
  Outcome outcome = FINE;
  for (unsigned block = 0; block < blocks && outcome == FINE; ++block) {
    blockIdx.x = reverse ? blocks - 1 - block : block;
    memset(shared, POISON, shared_bytes);
    METER(block(&threadIdx.x, shared, shared_bytes));
    outcome = run_block(reverse);
  }
  free(shared);
  return outcome;
}

template <class... A, size_t... I> void call(void (*kernel)(A...), void** values, std::index_sequence<I...>) {
  kernel(*(A*)values[I]...);
}

template <class... A> void call(void (*kernel)(A...), void** values) {
  call(kernel, values, std::index_sequence_for<A...>{});
}

// Three letters for each parameter: '*' or ' ', then NumPy's kind and size ('V' for a struct).
template <class A> char* describe(char* text) {
  using T = std::remove_cv_t<std::remove_pointer_t<A>>;
  *text++ = std::is_pointer_v<A> ? '*' : ' ';
  *text++ = std::is_class_v<T> ? 'V' : std::is_same_v<T, bool> ? 'b' : std::is_floating_point_v<T> ? 'f'
            : std::is_signed_v<T> ? 'i' : 'u';
  if constexpr (std::is_class_v<T>) *text++ = '0'; else *text++ = '0' + sizeof(T);
  return text;
}

template <class... A> void describe_all(void (*)(A...), char* text) { ((text = describe<A>(text)), ...); }

}  // namespace emulator

#define EXPORT_KERNEL(name)                                                                                       \
  EXPORTED void describe_##name(char* text) { emulator::describe_all(name, text); }                             \
  EXPORTED int launch_##name(unsigned blocks, unsigned threads, unsigned shared, int reverse, void** values) {  \
    return emulator::launch([](void** given) { emulator::call(name, given); }, blocks, threads, shared, reverse,  \
                            values);                                                                              \
  }

#define EMULATED_LANE ((int)(threadIdx.x % emulator::LANES))
#define __syncthreads() emulator::pause(emulator::AT_BARRIER, __LINE__)
#define __syncwarp() emulator::pause(emulator::AT_WARP, __LINE__)
#define __shfl_sync(mask, value, lane) emulator::shuffle(value, (lane) & 31, __LINE__)
#define __shfl_up_sync(mask, value, distance) emulator::shuffle(value, EMULATED_LANE - (distance), __LINE__)
#define __shfl_xor_sync(mask, value, bits) emulator::shuffle(value, EMULATED_LANE ^ (bits), __LINE__)
#define __match_any_sync(mask, value) emulator::match(value, __LINE__)
#define __ballot_sync(mask, holds) emulator::ballot((int)(holds) != 0, __LINE__)  // CUDA's takes a 32-bit int

template <class T> ATOMIC T atomicAdd(T* target, T amount) {
  METER(atomic(target, __builtin_return_address(0)));
  const T before = *target;
  *target = before + amount;
  return before;
}

template <class T> ATOMIC void atomicMax(T* target, T value) {
  METER(atomic(target, __builtin_return_address(0)));
  if (value > *target) *target = value;
}

#define __builtin_assume(condition) ((condition) ? (void)0 : abort())
static inline bool __isGlobal(const void* pointer) {
  return (size_t)pointer - (size_t)emulator::shared >= emulator::shared_size;
}

static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned picked = 0;
  for (int place = 0; place < 4; ++place) picked |= (bytes >> 8 * (selector >> 4 * place & 7) & 0xff) << 8 * place;
  return picked;
}

static inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
static inline int __ffs(unsigned bits) { return __builtin_ffs((int)bits); }
static inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
static inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
