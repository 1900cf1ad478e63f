// The AMD instructions that move values between the lanes of a wave.
#include "instructions.hpp"

// Each lane reads from the lane that its four bits of the selectors name: in its own 16 lanes, or
// in the other 16.
static u32 permute(u32 value, u32 low, u32 high, u32 other) {
  share<32>(value, [&](const u32 *lanes, u32 lane) {
    value = lanes[((lane & 16) ^ other) + ((u64(high) << 32 | low) >> 4 * (lane % 16) & 15)];
  });
  return value;
}

INSTRUCTION amd_permute_16(u32 &out, const u32 &value, const u32 &low, const u32 &high) {
  out = permute(value, low, high, 0);
}

INSTRUCTION amd_permute_x16(u32 &out, const u32 &value, const u32 &low, const u32 &high) {
  out = permute(value, low, high, 16);
}

// gfx12's transposing loads. A lane loads 8 rows at one k, and ends with 8 k of one row.
INSTRUCTION amd_load_transposed_16(Array<u16, 8> &out, const Array<u16, 8> *const &at) {
  share<32>(*at, [&](const Array<u16, 8> *lanes, u32 lane) {
    for (u32 k = 0; k < 8; ++k)
      out.at[k] = lanes[lane / 8 * 8 + k].at[lane % 8];
  });
}

INSTRUCTION amd_load_transposed_8(Array<u8, 8> &out, const Array<u8, 8> *const &at) {
  share<32>(*at, [&](const Array<u8, 8> *lanes, u32 lane) {
    for (u32 k = 0; k < 8; ++k)
      out.at[k] = lanes[lane / 16 * 16 + k / 4 * 8 + lane / 8 % 2 * 4 + k % 4].at[lane % 8];
  });
}

// gfx950's transposing reads of LDS. Each 16 lanes read rows of 16 elements, 8 bytes to a lane, and
// each ends with one column.
template <typename T> static void read_transposed(Array<T, 8 / sizeof(T)> &out, const LDS u8 *at) {
  constexpr u32 Count = 8 / sizeof(T);
  __builtin_memcpy(&out, at, sizeof out);
  share<64>(out, [&](const Array<T, Count> *lanes, u32 lane) {
    for (u32 row = 0; row < Count; ++row)
      out.at[row] = lanes[lane / 16 * 16 + (row * 16 + lane % 16) / Count].at[lane % Count];
  });
}

INSTRUCTION amd_read_transposed_16(Array<u16, 4> &out, const LDS u8 *const &at) {
  read_transposed<u16>(out, at);
}

INSTRUCTION amd_read_transposed_8(Array<u8, 8> &out, const LDS u8 *const &at) {
  read_transposed<u8>(out, at);
}
