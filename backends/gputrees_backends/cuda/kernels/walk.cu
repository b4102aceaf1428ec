// Sends rows down trees, to update the scores of a fit or to predict. A thread owns one row, for every `groups`-th
// output. A warp's rows are consecutive and share the trees' upper steps.

struct Trees {
  const double* __restrict__ values;
  const i64* __restrict__ roots;
  i64 count, depth, outputs;
};

// Walks several of an output's trees side by side so that their loads overlap, and adds their leaves in order.
template <int ABREAST, class Advance>
HELPER double add_leaves(double score, const Trees& trees, i64 first, Advance advance) {
  u32 at[ABREAST];
#pragma unroll
  for (int turn = 0; turn < ABREAST; ++turn) at[turn] = (u32)trees.roots[first + turn * trees.outputs];
  bool moved = true;
#pragma unroll 1
  for (int level = (int)trees.depth; level > 0 && moved; --level) {
    moved = false;
#pragma unroll
    for (int turn = 0; turn < ABREAST; ++turn) {
      const u32 next = advance(at[turn]);
      moved |= next != at[turn];
      at[turn] = next;
    }
  }
#pragma unroll
  for (int turn = 0; turn < ABREAST; ++turn) score += trees.values[at[turn]];
  return score;
}

template <class Advance>
HELPER void add_outputs(double* scores, i64 score_step, const Trees& trees, u32 groups, Advance advance) {
  constexpr int ABREAST = 4;
#pragma unroll 1
  for (i64 output = blockIdx.x % groups; output < trees.outputs; output += groups) {
    double score = scores[output * score_step];
    i64 tree = output;
#pragma unroll 1
    for (; tree + (ABREAST - 1) * trees.outputs < trees.count; tree += ABREAST * trees.outputs)
      score = add_leaves<ABREAST>(score, trees, tree, advance);
#pragma unroll 1
    for (; tree < trees.count; tree += trees.outputs) score = add_leaves<1>(score, trees, tree, advance);
    scores[output * score_step] = score;
  }
}

HELPER i64 own_row(i64 groups) { return (i64)(blockIdx.x / (u32)groups) * THREADS + threadIdx.x; }

HELPER u32 next_node(Step step, i64 code, const i64* sets) {
  return (u32)formula_child_of(step.link) + formula_goes_right(step.bound, step.link, code, sets);
}

KERNEL(THREADS, 4) add_trees(
    const Step* __restrict__ steps, const double* __restrict__ values,
    const i64* __restrict__ roots, i64 tree_count, const i64* __restrict__ sets, i64 depth,
    const Code* __restrict__ codes, i64 feature_step, i64 row_step, i64 row_count,
    double* __restrict__ scores, i64 score_step, i64 outputs, i64 groups) {
  const i64 row = own_row(groups);
  if (row >= row_count) return;
  add_outputs(scores + row, score_step, {values, roots, tree_count, depth, outputs}, (u32)groups, [&](u32 node) {
    const Step step = steps[node];
    return next_node(step, codes[formula_feature_of(step.link) * feature_step + row * row_step], sets);
  });
}

// A long walk first copies its row to shared memory, where a lane's codes all lie in its own bank.
constexpr int BANK_CODES = sizeof(Code) < 4 ? 4 / sizeof(Code) : 1;

HELPER u32 staged_place(u32 feature) { return feature / BANK_CODES * (THREADS * BANK_CODES) + feature % BANK_CODES; }

// A regular step for codes of up to 16 bits, in half the size. `link` is its child above its shift, and `test` is the
// place of its code above its bound.
struct alignas(8) ShortStep { u32 link, test; };
constexpr u32 LOW_HALF = 0xffff;

// A thread owns one step. `usable` starts as one, and is cleared if any step has no short form.
KERNEL(THREADS) shorten_steps(const Step* __restrict__ steps, i64 count, ShortStep* __restrict__ short_steps,
                              i64* usable) {
  if (thread_index() >= count) return;
  const Step step = steps[thread_index()];
  const i64 shift = formula_shift_of(step.link);
  if (formula_irregular(step.link) || shift > 1 || step.bound < shift) {
    *usable = 0;
    return;
  }
  const u32 place = staged_place((u32)formula_feature_of(step.link)), bound = (u32)lesser(step.bound - shift, LOW_HALF);
  short_steps[thread_index()] = {(u32)formula_child_of(step.link) << 1 | (u32)shift, place << 16 | bound};
}

KERNEL(THREADS, 4) add_trees_staged(
    const Step* __restrict__ steps, const double* __restrict__ values,
    const i64* __restrict__ roots, i64 tree_count, const i64* __restrict__ sets, i64 depth,
    const Code* __restrict__ codes, i64 feature_step, i64 row_step, i64 row_count,
    double* __restrict__ scores, i64 score_step, i64 outputs, i64 groups,
    i64 feature_count, const ShortStep* __restrict__ short_steps, const i64* __restrict__ usable) {
  DYNAMIC_SHARED(Code, staged);
  const i64 row = own_row(groups);
  if (row >= row_count) return;
  Code* const own = staged + threadIdx.x * BANK_CODES;
#pragma unroll 8
  for (u32 feature = 0; feature < (u32)feature_count; ++feature)
    own[staged_place(feature)] = codes[feature * feature_step + row * row_step];
  const Trees trees = {values, roots, tree_count, depth, outputs};
  if (sizeof(Code) <= 2 && *usable) {
    add_outputs(scores + row, score_step, trees, (u32)groups, [&](u32 node) {
      const ShortStep step = short_steps[node];
      return (step.link >> 1) + ((u32)own[step.test >> 16] - (step.link & 1) > (step.test & LOW_HALF));
    });
  } else {
    add_outputs(scores + row, score_step, trees, (u32)groups, [&](u32 node) {
      const Step step = steps[node];
      return next_node(step, own[staged_place((u32)formula_feature_of(step.link))], sets);
    });
  }
}
