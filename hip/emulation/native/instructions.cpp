// The AMD instructions that concern one lane.
#include "instructions.hpp"

#ifdef __NVPTX__

#define BLOCK_ID(axis, index) __nvvm_read_ptx_sreg_ctaid_##axis()
extern "C" __attribute__((address_space(4))) u8 cktune_implicit[];

INSTRUCTION amd_barrier() { asm volatile("bar.sync 0;" ::: "memory"); }

// The arithmetic is volatile and the accesses are predicated, to keep CK's order of instructions.
// Given a branch, LLVM sinks a whole step's arithmetic below it, and every operand spills.
static float multiply_add(float a, float b, float c) {
  asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
  return c;
}

static float exponential(float x) { return __nvvm_ex2_approx_f(x * 1.44269504f); }

#else

#define BLOCK_ID(axis, index) cktune_block_id[index]
extern "C" u8 cktune_implicit[];
extern "C" u32 cktune_block_id[3];

INSTRUCTION amd_barrier() { cktune_meet_block(); }

static float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

static float exponential(float x) { return __builtin_expf(x); }

#endif

INSTRUCTION amd_workitem_id_x(u32 &id) { id = thread_id(); }
INSTRUCTION amd_workgroup_id_x(u32 &id) { id = BLOCK_ID(x, 0); }
INSTRUCTION amd_workgroup_id_y(u32 &id) { id = BLOCK_ID(y, 1); }
INSTRUCTION amd_workgroup_id_z(u32 &id) { id = BLOCK_ID(z, 2); }
INSTRUCTION amd_implicit_arguments(const u8 *&pointer) { pointer = (const u8 *)cktune_implicit; }

// Waits and scheduling hints: memory is in order here.
INSTRUCTION amd_nothing() {}

// CK reads the first lane only of values that all lanes share.
INSTRUCTION amd_first_lane_i32(u32 &out, const u32 &in) { out = in; }
INSTRUCTION amd_first_lane_i64(u64 &out, const u64 &in) { out = in; }

INSTRUCTION amd_fmac(float &out, const float &a, const float &b, const float &c) {
  out = multiply_add(a, b, c);
}

#define EXP(bytes)                                                                                 \
  INSTRUCTION amd_exp_##bytes(Array<float, bytes / 4> &out, const Array<float, bytes / 4> &x) {    \
    for (u32 i = 0; i < bytes / 4; ++i)                                                            \
      out.at[i] = exponential(x.at[i]);                                                            \
  }
EXP(4)
EXP(8)
EXP(16)

INSTRUCTION amd_fdot2(float &out, const half2 &a, const half2 &b, const float &c) {
  out = multiply_add(a.y, b.y, multiply_add(a.x, b.x, c));
}

static int dot4(u32 a, bool a_signed, u32 b, bool b_signed) {
  int sum = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const u8 x = a >> shift, y = b >> shift;
    sum += (a_signed ? int((signed char)x) : x) * (b_signed ? int((signed char)y) : y);
  }
  return sum;
}

INSTRUCTION amd_sdot4(int &out, const u32 &a, const u32 &b, const int &c) {
  out = c + dot4(a, true, b, true);
}

INSTRUCTION amd_sudot4(int &out, const bool &a_signed, const u32 &a, const bool &b_signed,
                       const u32 &b, const int &c) {
  out = c + dot4(a, a_signed, b, b_signed);
}

// Picks each byte of the result from the eight of `high` and `low`. Selector 12 gives zero.
INSTRUCTION amd_perm(u32 &out, const u32 &high, const u32 &low, const u32 &selectors) {
  const u64 bytes = u64(high) << 32 | low;
  out = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const u8 which = selectors >> shift;
    const u8 sign = (bytes >> (16 * (which & 3) + 15) & 1) ? 0xff : 0;
    out |= u32(which < 8     ? u8(bytes >> 8 * which)
               : which < 12  ? sign
               : which == 12 ? 0
                             : 0xff)
           << shift;
  }
}

// Counts the lanes below this one, in one half of a mask.
#define COUNT_LANES(half, shift, wave)                                                             \
  INSTRUCTION amd_count_##half##_##wave(u32 &out, const u32 &mask, const u32 &start) {             \
    out = start + __builtin_popcount(mask & u32(((1ull << thread_id() % wave) - 1) >> shift));     \
  }
COUNT_LANES(lo, 0, 32)
COUNT_LANES(hi, 32, 32)
COUNT_LANES(lo, 0, 64)
COUNT_LANES(hi, 32, 64)

// CK Tile asks which lanes are active only to restore them after `amd_buffer_store_if`.
INSTRUCTION amd_active_lanes(u64 &out) { out = ~0ull; }
