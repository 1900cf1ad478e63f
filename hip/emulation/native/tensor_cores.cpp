// MFMA and WMMA on NVIDIA's tensor cores, which want other lanes to hold each element.
//
// The operands change lanes through shared memory. The sums stay in NVIDIA's arrangement from one
// instruction to the next: `tensor_cores.py` converts them only where other code reads or makes
// them.
#include "matrix.hpp"

static SHARED u32x4 operand_rows[MostThreads];

// A 16 x 8 piece of the sums, plus the product of 16 bytes of K.
#define MULTIPLY(Element, Sum, letter, shape)                                                      \
  static void multiply_piece(Element, Sum *c, u32 a0, u32 a1, u32 b) {                             \
    asm volatile("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"  \
                 : "+" letter(c[0]), "+" letter(c[1]), "+" letter(c[2]), "+" letter(c[3])          \
                 : "r"(a0), "r"(a1), "r"(b));                                                      \
  }
MULTIPLY(f16, float, "f", "m16n8k8.row.col.f32.f16.f16.f32")
MULTIPLY(bf16, float, "f", "m16n8k8.row.col.f32.bf16.bf16.f32")
MULTIPLY(i8, int, "r", "m16n8k16.row.col.s32.s8.s8.s32")

template <typename Shape, typename Element, typename Sum> struct Cores {
  static constexpr u32 Size = Shape::Size, Wave = Shape::Wave, Pieces = Shape::Outputs / 4;
  static constexpr u32 LaneBytes = Shape::PerLane * sizeof(Element);
  static constexpr u32 Steps = Shape::Groups * LaneBytes / 16;
  using Operand = Array<u32, LaneBytes / 4>;
  using Outputs = Array<Sum, Shape::Outputs>;

  // The second warp of a wave takes the lower half of 32 x 32, or the right half of 16 x 16.
  static constexpr u32 WarpRows = Size == 32 ? 16 : 0, WarpColumns = Size == 32 ? 0 : 8;

  // For each step, a word from each of `Count` runs of eight rows, starting at the row `first`.
  // It is one statement without side effects, so LLVM keeps one for all uses of an operand.
  template <u32 Count> static Array<u32, 8> fragments(const Operand &mine, u32 first) {
    const u32 lane = thread_id() % Wave, group = lane / Size;
    const u32 rows = u32(u64(operand_rows + thread_id() / Wave * Wave));
    const u32 to =
        LaneBytes == 8 ? (group / 2 * Size + lane % Size) * 16 + group % 2 * 8 : lane * 16;
    const auto word = [&](u32 i) {
      if constexpr (LaneBytes == 32)
        return group ? mine.at[4 + i] : mine.at[i];
      return mine.at[i % (LaneBytes / 4)];
    };
#define PLACE(i) "n"((i % (Steps * Count) / Count * Size + i % Count * 8) * 16)
#define MEET "@pair bar.sync %14, 64; bar.warp.sync -1;"
    Array<u32, 8> out;
    asm("{ .reg .pred pair, wide; setp.eq.u32 pair, %15, 64; setp.ge.u32 wide, %16, 16;" MEET
        "@wide st.shared.v4.u32 [%8], {%10, %11, %12, %13};"
        "@!wide st.shared.v2.u32 [%8], {%10, %11};" MEET
        "ld.shared.u32 %0, [%9 + %17]; ld.shared.u32 %1, [%9 + %18];"
        "ld.shared.u32 %2, [%9 + %19]; ld.shared.u32 %3, [%9 + %20];"
        "ld.shared.u32 %4, [%9 + %21]; ld.shared.u32 %5, [%9 + %22];"
        "ld.shared.u32 %6, [%9 + %23]; ld.shared.u32 %7, [%9 + %24]; }"
        : "=&r"(out.at[0]), "=&r"(out.at[1]), "=&r"(out.at[2]), "=&r"(out.at[3]), "=&r"(out.at[4]),
          "=&r"(out.at[5]), "=&r"(out.at[6]), "=&r"(out.at[7])
        : "r"(rows + to), "r"(rows + first * 16 + lane % 32 * 4), "r"(word(0)), "r"(word(1)),
          "r"(word(2)), "r"(word(3)), "r"(1 + thread_id() / 64), "n"(Wave), "n"(LaneBytes),
          PLACE(0), PLACE(1), PLACE(2), PLACE(3), PLACE(4), PLACE(5), PLACE(6), PLACE(7));
    return out;
  }

  static Outputs multiply(const Operand &a, const Operand &b, Outputs sums) {
    const u32 warp = thread_id() % Wave / 32;
    const auto rows = fragments<2>(a, warp * WarpRows);
    const auto columns = fragments<Pieces>(b, warp * WarpColumns);
#pragma unroll
    for (u32 step = 0; step < Steps; ++step)
#pragma unroll
      for (u32 piece = 0; piece < Pieces; ++piece)
        multiply_piece(Element{}, sums.at + 4 * piece, rows.at[2 * step], rows.at[2 * step + 1],
                       columns.at[step * Pieces + piece]);
    return sums;
  }

  // Through a square in shared memory, which each arrangement addresses by row and column.
  template <bool ToCores> static Outputs convert(Outputs sums) {
    const u32 lane = thread_id() % Wave, warp = lane / 32;
    LDS Sum *const square = squares() + thread_id() / Wave * Size * (Size + 1);
    const auto at = [&](bool on_cores, u32 i) -> LDS Sum & {
      const u32 row = warp * WarpRows + lane % 32 / 4 + i / 2 % 2 * 8;
      const u32 column = warp * WarpColumns + i / 4 * 8 + lane % 4 * 2 + i % 2;
      return square[on_cores ? row * (Size + 1) + column
                             : Shape::row(lane, i) * (Size + 1) + lane % Size];
    };
#pragma unroll
    for (u32 i = 0; i < Shape::Outputs; ++i)
      at(!ToCores, i) = sums.at[i];
    meet_wave<Wave>();
#pragma unroll
    for (u32 i = 0; i < Shape::Outputs; ++i)
      sums.at[i] = at(ToCores, i);
    meet_wave<Wave>();
    return sums;
  }

  static LDS Sum *squares() {
    static SHARED Sum storage[MostThreads / Wave * Size * (Size + 1)];
    return storage;
  }
};

#define DEFINE(name, Element, Sum, ...)                                                            \
  using name##Element = Cores<__VA_ARGS__, Element, Sum>;                                          \
  using name##Element##Sums = name##Element::Outputs;                                              \
  INSTRUCTION amd_##name##_##Element(name##Element##Sums &out, const name##Element::Operand &a,    \
                                     const name##Element::Operand &b,                              \
                                     const name##Element##Sums &c) {                               \
    out = name##Element::multiply(a, b, c);                                                        \
  }                                                                                                \
  INSTRUCTION amd_into_##name##_##Element(name##Element##Sums &out,                                \
                                          const name##Element##Sums &in) {                         \
    out = name##Element::convert<true>(in);                                                        \
  }                                                                                                \
  INSTRUCTION amd_from_##name##_##Element(name##Element##Sums &out,                                \
                                          const name##Element##Sums &in) {                         \
    out = name##Element::convert<false>(in);                                                       \
  }

WIDE_INSTRUCTIONS(DEFINE)
