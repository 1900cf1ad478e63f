// MFMA and WMMA in scalar arithmetic.
#include "matrix.hpp"

template <typename Shape, typename Element, typename Sum> struct Scalar {
  using Operand = Array<Element, Shape::PerLane>;
  using Outputs = Array<Sum, Shape::Outputs>;
  struct Widened {
    Sum a[Shape::PerLane], b[Shape::PerLane];
  };

  // A kernel has hundreds of these, so they stay calls.
  __attribute__((noinline)) static Outputs multiply(Operand a, Operand b, Outputs sums) {
    Widened mine;
    for (u32 k = 0; k < Shape::PerLane; ++k)
      mine.a[k] = a.at[k], mine.b[k] = b.at[k];
    share<Shape::Wave>(mine, [&](const Widened *lanes, u32 lane) {
      for (u32 group = 0; group < Shape::Groups; ++group) {
        const Widened *own = lanes + (Shape::Groups > 1 ? group : lane / Shape::Size) * Shape::Size;
#pragma unroll
        for (u32 i = 0; i < Shape::Outputs; ++i)
          for (u32 k = 0; k < Shape::PerLane; ++k)
            sums.at[i] += own[Shape::row(lane, i)].a[k] * own[lane % Shape::Size].b[k];
      }
    });
    return sums;
  }
};

#define DEFINE(name, Element, Sum, ...)                                                            \
  using name##Element = Scalar<__VA_ARGS__, Element, Sum>;                                         \
  INSTRUCTION amd_##name##_##Element(name##Element::Outputs &out, const name##Element::Operand &a, \
                                     const name##Element::Operand &b,                              \
                                     const name##Element::Outputs &c) {                            \
    out = name##Element::multiply(a, b, c);                                                        \
  }

#ifndef __NVPTX__
WIDE_INSTRUCTIONS(DEFINE)
#endif
NARROW_INSTRUCTIONS(DEFINE)
