// AMD's buffer instructions: loads, stores and atomic adds that check their range.
#include "instructions.hpp"

#ifdef __NVPTX__

// The accesses are predicated, for the reason given at `multiply_add`.
#define WHEN(flag, instruction) "{ .reg .pred p; setp.ne.u32 p, " flag ", 0; @p " instruction "; }"

template <typename T> static T load_aligned(u32 on, u64 at) {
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

template <typename T> static void store_aligned(u32 on, u64 at, T v) {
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

// An AMD GPU takes a vector at any address. Where one may be unaligned, it goes byte by byte.
template <typename T> static T load_if(u32 on, u64 at) {
  if (!CKTUNE_UNALIGNED)
    return load_aligned<T>(on, at);
  T value;
  for (u32 i = 0; i < sizeof(T); ++i)
    reinterpret_cast<u8 *>(&value)[i] = load_aligned<u8>(on, at + i);
  return value;
}

template <typename T> static void store_if(u32 on, u64 at, T value) {
  if (!CKTUNE_UNALIGNED)
    return store_aligned(on, at, value);
  for (u32 i = 0; i < sizeof(T); ++i)
    store_aligned(on, at + i, reinterpret_cast<u8 *>(&value)[i]);
}

static void add_f32(u64 at, u32 value) {
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(at), "f"(__builtin_bit_cast(float, value)));
}

static void add_f16x2(u64 at, u32 value) {
  asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(at), "r"(value));
}

static bool replace(u32 *at, u32 old, u32 value) {
  return u32(__nvvm_atom_cas_gen_i(reinterpret_cast<int *>(at), old, value)) == old;
}

#else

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

// Only one thread runs at a time.
static void add_f32(u64 at, u32 value) {
  *reinterpret_cast<float *>(at) += __builtin_bit_cast(float, value);
}

static void add_f16x2(u64 at, u32 value) {
  *reinterpret_cast<half2 *>(at) += __builtin_bit_cast(half2, value);
}

static bool replace(u32 *at, u32, u32 value) { return *at = value, true; }

#endif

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

INSTRUCTION amd_buffer_store_if(const u16 &value, const u32 &thread_offset, const u32x4 &buffer,
                                const u32 &fixed_offset, const u32 &on) {
  const u32 offset = thread_offset + fixed_offset;
  store_if(on && in_range<u16>(buffer, offset), address(buffer, offset), value);
}

#define BUFFER_ADD(type)                                                                           \
  INSTRUCTION amd_buffer_add_##type(u32 &, const u32 &value, const u32x4 &buffer,                  \
                                    const u32 &thread_offset, const u32 &wave_offset) {            \
    if (in_range<u32>(buffer, thread_offset + wave_offset))                                        \
      add_##type(address(buffer, thread_offset + wave_offset), value);                             \
  }

// In the upper half of a word, rounded to nearest even.
static u32 add_bf16(u32 a, u32 b) {
  const float sum = __builtin_bit_cast(float, a) + __builtin_bit_cast(float, b);
  const u32 bits = __builtin_bit_cast(u32, sum);
  return (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
}

INSTRUCTION amd_global_add_bf16x2(u32 &old, u32 *const &at, const u32 &value) {
  do
    old = *static_cast<volatile u32 *>(at);
  while (!replace(at, old,
                  add_bf16(old & 0xffff0000, value & 0xffff0000) |
                      add_bf16(old << 16, value << 16) >> 16));
}

static void add_bf16x2(u64 at, u32 value) {
  u32 old;
  amd_global_add_bf16x2(old, reinterpret_cast<u32 *>(at), value);
}

static void add_i32(u64 at, u32 value) {
  u32 old, *sum = reinterpret_cast<u32 *>(at);
  do
    old = *static_cast<volatile u32 *>(sum);
  while (!replace(sum, old, old + value));
}

BUFFER_ADD(i32)
BUFFER_ADD(f32)
BUFFER_ADD(f16x2)
BUFFER_ADD(bf16x2)

// Each lane of a wave of 64 puts its vector right after its neighbour's.
template <typename T> static void load_to_lds(const u32x4 &buffer, LDS u8 *base, u32 offset) {
  const T value = load_if<T>(in_range<T>(buffer, offset), address(buffer, offset));
  __builtin_memcpy(base + thread_id() % 64 * sizeof(T), &value, sizeof(T));
}

INSTRUCTION amd_buffer_load_to_lds(const u32x4 &buffer, LDS u8 *const &base, const u32 &bytes,
                                   const u32 &thread_offset, const u32 &wave_offset) {
  meet_wave<64>(); // the lanes of a wave keep in step, and may just have read this place
  if (bytes == 16)
    load_to_lds<u32x4>(buffer, base, thread_offset + wave_offset);
  else
    load_to_lds<u32>(buffer, base, thread_offset + wave_offset);
}
