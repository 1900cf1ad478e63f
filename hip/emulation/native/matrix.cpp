// MFMA and WMMA in scalar arithmetic.
#include "matrix.hpp"
#include "float8.hpp"

template <typename Shape, typename Element, typename Sum> struct Scalar {
  using Operand = Array<Element, Shape::PerLane>;
  using Outputs = Array<Sum, Shape::Outputs>;
  struct Widened {
    Sum a[Shape::PerLane], b[Shape::PerLane];
  };

  // A kernel has hundreds of these, so they stay calls.
  __attribute__((noinline)) static Outputs multiply(Operand a, Operand b, Outputs sums,
                                                    u32 a_format = 0, u32 b_format = 0) {
    const auto widen = [](Element element, u32 format) -> Sum {
      if constexpr (__is_same(Element, u8))
        return Float8Format{format}.widen(element);
      else
        return element;
    };
    Widened mine;
    for (u32 k = 0; k < Shape::PerLane; ++k)
      mine.a[k] = widen(a.at[k], a_format), mine.b[k] = widen(b.at[k], b_format);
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

#define DEFINE_FLOAT8(name, Element, Sum, ...)                                                     \
  using name##Element = Scalar<__VA_ARGS__, Element, Sum>;                                         \
  INSTRUCTION amd_##name##_##Element(name##Element::Outputs &out, const name##Element::Operand &a, \
                                     const name##Element::Operand &b,                              \
                                     const name##Element::Outputs &c, const u32 &a_format,         \
                                     const u32 &b_format) {                                        \
    out = name##Element::multiply(a, b, c, a_format, b_format);                                    \
  }

#ifndef __NVPTX__
WIDE_INSTRUCTIONS(DEFINE)
#endif
NARROW_INSTRUCTIONS(DEFINE)
FLOAT8_INSTRUCTIONS(DEFINE_FLOAT8)
