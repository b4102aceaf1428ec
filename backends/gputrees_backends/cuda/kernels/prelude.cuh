// Types, and the primitives that translated formulas call.

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned int;

// Takes the threads in a block and, optionally, the blocks that must fit on a multiprocessor.
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define HELPER __device__ __forceinline__
#define FORMULA_LOOP
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(type, name) extern __shared__ type name[]
#endif

// Two words that move in one 128-bit access.
struct alignas(16) Cell { i64 value, mass; };
struct alignas(16) Step { i64 bound, link; };
struct alignas(16) Word { u32 parts[4]; };

HELPER Cell operator+(Cell a, Cell b) { return {a.value + b.value, a.mass + b.mass}; }
HELPER Cell operator-(Cell a, Cell b) { return {a.value - b.value, a.mass - b.mass}; }

struct Unsigned;  // only pointed to

template <class T> struct Table {
  T* data;
  i64 width;
  HELPER T* operator[](i64 row) const { return data + row * width; }
};

HELPER i64 float_bits(double value) { return __double_as_longlong(value); }
HELPER double bits_float(i64 bits) { return __longlong_as_double(bits); }
HELPER i64 wrapping_multiply(i64 a, i64 b) { return (i64)((u64)a * (u64)b); }
HELPER i64 lesser(i64 a, i64 b) { return b < a ? b : a; }
HELPER i64 greater(i64 a, i64 b) { return b > a ? b : a; }
HELPER i64 magnitude(i64 value) { return value < 0 ? -value : value; }
HELPER double magnitude(double value) { return fabs(value); }
HELPER i64 floor_divide(i64 a, i64 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
HELPER i64 floor_remainder(i64 a, i64 b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }

template <class T> HELPER T* past(T* vector, i64 count) { return vector + count; }

HELPER i64 unsigned_at(const Unsigned* array, i64 index, i64 size) {
  if (size == 1) return ((const unsigned char*)array)[index];
  return size == 2 ? ((const unsigned short*)array)[index] : ((const u32*)array)[index];
}

HELPER void set_unsigned(Unsigned* target, i64 index, i64 size, i64 value) {
  if (size == 1) ((unsigned char*)target)[index] = (unsigned char)value;
  else if (size == 2) ((unsigned short*)target)[index] = (unsigned short)value;
  else ((u32*)target)[index] = (u32)value;
}

HELPER i64 pieces(i64 size, i64 piece) { return (size + piece - 1) / piece; }
HELPER i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

HELPER i64 fetch_add(i64* target, i64 amount) {
  // Otherwise a pointer that has been in a team's record gets a test for shared memory, and a loop for that case.
  __builtin_assume(__isGlobal(target));
  return (i64)atomicAdd((u64*)target, (u64)amount);
}

HELPER i64 fetch_add(i64* target, i64 index, i64 amount) { return fetch_add(target + index, amount); }

// The first position in [0, count) at which `holds`, which is false and then true; count if there is none.
template <class Test> HELPER i64 first_where(i64 count, Test holds) {
  i64 low = 0;
  while (low < count) {
    const i64 middle = (low + count) >> 1;
    if (holds(middle)) count = middle; else low = middle + 1;
  }
  return low;
}
