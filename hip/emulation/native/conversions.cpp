// The instructions with which CK converts to and from the 8-bit floats.
#include "float8.hpp"

using float2 = float __attribute__((ext_vector_type(2)));

template <typename T> static T median(T a, T b, T c) {
  const T low = a < b ? a : b, high = a < b ? b : a;
  return c < low ? low : c > high ? high : c;
}

INSTRUCTION amd_median_f32(float &out, const float &a, const float &b, const float &c) {
  out = median(a, b, c);
}

INSTRUCTION amd_median_f16(_Float16 &out, const _Float16 &a, const _Float16 &b, const _Float16 &c) {
  out = median(a, b, c);
}

// A kernel has hundreds of conversions, so they stay calls.
__attribute__((noinline)) static float widened(u32 word, u32 byte, u32 format) {
  return Float8Format{format}.widen(word >> 8 * byte);
}

// Replaces one half of `word`.
__attribute__((noinline)) static u32 packed(u32 word, float a, float b, bool high, u32 format) {
  const u32 pair = Float8Format{format}.narrow(a) | Float8Format{format}.narrow(b) << 8;
  return high ? (word & 0xffff) | pair << 16 : (word & 0xffff0000) | pair;
}

INSTRUCTION amd_widen(float &out, const u32 &word, const u32 &byte, const u32 &format) {
  out = widened(word, byte, format);
}

INSTRUCTION amd_widen_pair(float2 &out, const u32 &word, const bool &high, const u32 &format) {
  out = float2{widened(word, 2 * high, format), widened(word, 2 * high + 1, format)};
}

INSTRUCTION amd_narrow_pair(u32 &out, const float &a, const float &b, const u32 &word,
                            const bool &high, const u32 &format) {
  out = packed(word, a, b, high, format);
}

INSTRUCTION amd_widen_scaled(half2 &out, const u32 &word, const float &scale, const bool &high,
                             const u32 &format) {
  float2 wide;
  amd_widen_pair(wide, word, high, format);
  out = __builtin_convertvector(wide * scale, half2);
}

INSTRUCTION amd_narrow_scaled(u32 &out, const u32 &word, const half2 &pair, const float &scale,
                              const bool &high, const u32 &format) {
  out = packed(word, pair.x / scale, pair.y / scale, high, format);
}

static _Float16 towards_zero(float value) {
  const _Float16 nearest = value;
  const bool is_above = __builtin_fabsf(nearest) > __builtin_fabsf(value);
  return __builtin_bit_cast(_Float16, u16(__builtin_bit_cast(u16, nearest) - is_above));
}

INSTRUCTION amd_pack_towards_zero(half2 &out, const float &a, const float &b) {
  out = half2{towards_zero(a), towards_zero(b)};
}
