// AMD's instructions for the host and for NVPTX. Compiled to bitcode, and inlined into a kernel.
//
// The result comes first, and every value is passed by reference, which keeps vectors clear of the
// C calling convention. `instructions.py` says which function serves which intrinsic.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using half2 = _Float16 __attribute__((ext_vector_type(2)));
using u32x2 = u32 __attribute__((ext_vector_type(2)));
using u32x4 = u32 __attribute__((ext_vector_type(4)));

#define INSTRUCTION extern "C" __attribute__((always_inline)) void

#ifdef __NVPTX__

#define BLOCK_ID(axis, index) __nvvm_read_ptx_sreg_ctaid_##axis()
extern "C" __attribute__((address_space(4))) u8 cktune_implicit[];

INSTRUCTION amd_workitem_id_x(u32 &id) { id = __nvvm_read_ptx_sreg_tid_x(); }
INSTRUCTION amd_barrier() { asm volatile("bar.sync 0;" ::: "memory"); }

// The arithmetic is volatile and the accesses are predicated, to keep CK's order of instructions.
// Given a branch, LLVM sinks a whole step's arithmetic below it, and every operand spills.
static float multiply_add(float a, float b, float c) {
  asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
  return c;
}

#define WHEN(flag, instruction) "{ .reg .pred p; setp.ne.u32 p, " flag ", 0; @p " instruction "; }"

template <typename T> static T load_if(u32 on, u64 at) {
  u32 x = 0, y = 0, z = 0, w = 0;
  if constexpr (sizeof(T) == 1)
    asm volatile(WHEN("%1", "ld.global.u8 %0, [%2]") : "+r"(x) : "r"(on), "l"(at));
  if constexpr (sizeof(T) == 2)
    asm volatile(WHEN("%1", "ld.global.u16 %0, [%2]") : "+r"(x) : "r"(on), "l"(at));
  if constexpr (sizeof(T) == 4)
    asm volatile(WHEN("%1", "ld.global.u32 %0, [%2]") : "+r"(x) : "r"(on), "l"(at));
  if constexpr (sizeof(T) == 8) {
    asm volatile(WHEN("%2", "ld.global.v2.u32 {%0, %1}, [%3]")
                 : "+r"(x), "+r"(y)
                 : "r"(on), "l"(at));
    return T{x, y};
  } else if constexpr (sizeof(T) == 16) {
    asm volatile(WHEN("%4", "ld.global.v4.u32 {%0, %1, %2, %3}, [%5]")
                 : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
                 : "r"(on), "l"(at));
    return T{x, y, z, w};
  } else
    return x;
}

template <typename T> static void store_if(u32 on, u64 at, T v) {
  if constexpr (sizeof(T) == 1)
    asm volatile(WHEN("%0", "st.global.u8 [%1], %2")::"r"(on), "l"(at), "r"(u32(v)));
  if constexpr (sizeof(T) == 2)
    asm volatile(WHEN("%0", "st.global.u16 [%1], %2")::"r"(on), "l"(at), "r"(u32(v)));
  if constexpr (sizeof(T) == 4)
    asm volatile(WHEN("%0", "st.global.u32 [%1], %2")::"r"(on), "l"(at), "r"(v));
  if constexpr (sizeof(T) == 8)
    asm volatile(WHEN("%0", "st.global.v2.u32 [%1], {%2, %3}")::"r"(on), "l"(at), "r"(v.x),
                 "r"(v.y));
  if constexpr (sizeof(T) == 16)
    asm volatile(WHEN("%0", "st.global.v4.u32 [%1], {%2, %3, %4, %5}")::"r"(on), "l"(at), "r"(v.x),
                 "r"(v.y), "r"(v.z), "r"(v.w));
}

#else

#define BLOCK_ID(axis, index) cktune_block_id[index]
extern "C" u8 cktune_implicit[];
extern "C" u32 cktune_thread_id, cktune_block_id[3];
extern "C" void cktune_yield();

INSTRUCTION amd_workitem_id_x(u32 &id) { id = cktune_thread_id; }
INSTRUCTION amd_barrier() { cktune_yield(); }

static float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

template <typename T> static T load_if(u32 on, u64 at) {
  T value = 0;
  if (on)
    __builtin_memcpy(&value, reinterpret_cast<void *>(at), sizeof value);
  return value;
}

template <typename T> static void store_if(u32 on, u64 at, T value) {
  if (on)
    __builtin_memcpy(reinterpret_cast<void *>(at), &value, sizeof value);
}

#endif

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

// A buffer resource is four words: a 48-bit address, the size in bytes, and flags.
INSTRUCTION amd_make_buffer(u32x4 &out, const u64 &address, const u16 &, const u32 &bytes) {
  out = u32x4{u32(address), u32(address >> 32), bytes, 0};
}

// Out of range, a load gives zero and a store is dropped. A buffer holds at most 2 GiB.
template <typename T> static bool in_range(const u32x4 &buffer, u32 offset) {
  return offset < (buffer.z < sizeof(T) ? 0 : buffer.z - u32(sizeof(T) - 1));
}

static u64 address(const u32x4 &buffer, u32 offset) {
  return (u64(buffer.y) << 32 | buffer.x) + offset;
}

#define BUFFER_INSTRUCTIONS(bytes, T)                                                              \
  INSTRUCTION amd_buffer_load_##bytes(T &out, const u32x4 &buffer, const u32 &thread_offset,       \
                                      const u32 &wave_offset) {                                    \
    const u32 offset = thread_offset + wave_offset;                                                \
    out = load_if<T>(in_range<T>(buffer, offset), address(buffer, offset));                        \
  }                                                                                                \
  INSTRUCTION amd_buffer_store_##bytes(const T &value, const u32x4 &buffer,                        \
                                       const u32 &thread_offset, const u32 &wave_offset) {         \
    const u32 offset = thread_offset + wave_offset;                                                \
    store_if(in_range<T>(buffer, offset), address(buffer, offset), value);                         \
  }

BUFFER_INSTRUCTIONS(1, u8)
BUFFER_INSTRUCTIONS(2, u16)
BUFFER_INSTRUCTIONS(4, u32)
BUFFER_INSTRUCTIONS(8, u32x2)
BUFFER_INSTRUCTIONS(16, u32x4)
