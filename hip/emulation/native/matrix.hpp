// The shapes of the MFMA and WMMA instructions, and which lane holds what.
#pragma once

#include "instructions.hpp"

using f16 = _Float16;
using f32 = float;
using i8 = signed char;
struct bf16 {
  u16 bits;
  operator float() const { return __builtin_bit_cast(float, u32(bits) << 16); }
};

// A's row r and B's column r lie in the lanes r, r + Size, and so on: each a stretch of K.
// The lane l holds outputs of the column l % Size, in the rows given by `row`.
template <u32 Size_, u32 K> struct Mfma {
  static constexpr u32 Size = Size_, Wave = 64, Groups = 64 / Size, PerLane = K / Groups;
  static constexpr u32 Outputs = Size * Size / Wave;
  static u32 row(u32 lane, u32 i) { return i / 4 * 4 * Groups + lane / Size * 4 + i % 4; }
};

// 16 blocks of 4 x 4, all with the first block's A.
template <u32 K> struct Mfma4x64 {
  static constexpr u32 Size = 64, Wave = 64, Groups = 1, PerLane = K, Outputs = 4;
  static u32 row(u32, u32 i) { return i; }
};

// The same blocks, each with its own A.
template <u32 K> struct Mfma4x4 : Mfma4x64<K> {
  static u32 row(u32 lane, u32 i) { return lane / 4 * 4 + i; }
};

// Both halves of the wave hold all of A and B.
struct Wmma11 {
  static constexpr u32 Size = 16, Wave = 32, Groups = 1, PerLane = 16, Outputs = 8;
  static u32 row(u32 lane, u32 i) { return 2 * i + lane / 16; }
};

struct Wmma12 {
  static constexpr u32 Size = 16, Wave = 32, Groups = 2, PerLane = 8, Outputs = 8;
  static u32 row(u32 lane, u32 i) { return lane / 16 * 8 + i; }
};

// Those whose rows are whole multiples of 16 bytes, and of a type that tensor cores multiply
// exactly.
#define WIDE_INSTRUCTIONS(X)                                                                       \
  X(mfma_32x32x8, f16, float, Mfma<32, 8>)                                                         \
  X(mfma_32x32x16, f16, float, Mfma<32, 16>)                                                       \
  X(mfma_16x16x16, f16, float, Mfma<16, 16>)                                                       \
  X(mfma_16x16x32, f16, float, Mfma<16, 32>)                                                       \
  X(mfma_32x32x8, bf16, float, Mfma<32, 8>)                                                        \
  X(mfma_32x32x16, bf16, float, Mfma<32, 16>)                                                      \
  X(mfma_16x16x16, bf16, float, Mfma<16, 16>)                                                      \
  X(mfma_16x16x32, bf16, float, Mfma<16, 32>)                                                      \
  X(mfma_32x32x16, i8, int, Mfma<32, 16>)                                                          \
  X(mfma_32x32x32, i8, int, Mfma<32, 32>)                                                          \
  X(mfma_16x16x32, i8, int, Mfma<16, 32>)                                                          \
  X(mfma_16x16x64, i8, int, Mfma<16, 64>)                                                          \
  X(wmma_gfx11, f16, float, Wmma11)                                                                \
  X(wmma_gfx11, bf16, float, Wmma11)                                                               \
  X(wmma_gfx11, i8, int, Wmma11)                                                                   \
  X(wmma_gfx12, f16, float, Wmma12)                                                                \
  X(wmma_gfx12, bf16, float, Wmma12)                                                               \
  X(wmma_gfx12, i8, int, Wmma12)

#define NARROW_INSTRUCTIONS(X)                                                                     \
  X(mfma_32x32x2, f32, float, Mfma<32, 2>)                                                         \
  X(mfma_16x16x4, f32, float, Mfma<16, 4>)                                                         \
  X(mfma_32x32x4, bf16, float, Mfma<32, 4>)                                                        \
  X(mfma_16x16x8, bf16, float, Mfma<16, 8>)                                                        \
  X(mfma_32x32x8, i8, int, Mfma<32, 8>)                                                            \
  X(mfma_16x16x16, i8, int, Mfma<16, 16>)                                                          \
  X(mfma_4x4x1, f32, float, Mfma4x64<1>)                                                           \
  X(mfma_4x4x4, f16, float, Mfma4x64<4>)                                                           \
  X(blocks_4x4x4, f16, float, Mfma4x4<4>)                                                          \
  X(blocks_4x4x4, bf16, float, Mfma4x4<4>)                                                         \
  X(blocks_4x4x2, bf16, float, Mfma4x4<2>)

// These also take the formats of A and of B.
#define FLOAT8_INSTRUCTIONS(X)                                                                     \
  X(mfma_32x32x16, u8, float, Mfma<32, 16>)                                                        \
  X(mfma_16x16x32, u8, float, Mfma<16, 32>)                                                        \
  X(mfma_32x32x64, u8, float, Mfma<32, 64>)                                                        \
  X(mfma_16x16x128, u8, float, Mfma<16, 128>)                                                      \
  X(wmma_gfx12, u8, float, Wmma12)
