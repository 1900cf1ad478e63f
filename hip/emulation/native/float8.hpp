// The 8-bit floats. A format's first bit is set for e5m2 (bf8), and clear for e4m3 (fp8). The
// second bit is set for FNUZ, which gfx942 has where later GPUs have OCP's formats.
#pragma once

#include "instructions.hpp"

struct Float8Format {
  u32 number;

  bool is_fnuz() const { return number & 2; }
  u32 mantissa_bits() const { return number & 1 ? 2 : 3; }
  u32 bias() const { return (number & 1 ? 15 : 7) + is_fnuz(); }

  float widen(u8 bits) const {
    const u32 size = bits & 0x7f, sign = u32(bits & 0x80) << 24;
    if (is_fnuz() ? bits == 0x80 : size >= (number & 1 ? 0x7c : 0x7f))
      return __builtin_bit_cast(float, sign | (size == 0x7c ? 0x7f800000 : 0x7fc00000));
    return __builtin_bit_cast(float, sign | size << (23 - mantissa_bits())) * power(127 - bias());
  }

  // To nearest even. CK clamps a finite value to the format's range first.
  u8 narrow(float value) const {
    const u32 bits = __builtin_bit_cast(u32, value), dropped = 23 - mantissa_bits();
    const float size = __builtin_fabsf(value);
    if (!(size < __builtin_inff()))
      return is_fnuz() ? 0x80 : 0x7f;
    const u32 rebiased = (bits & 0x7fffffff) - ((127 - bias()) << 23);
    const u32 code =
        size < power(1 - bias())
            ? u32(__builtin_rintf(size * power(bias() - 1 + mantissa_bits())))
            : (rebiased + (1 << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;
    return is_fnuz() && !code ? 0 : code | (bits >> 24 & 0x80);
  }

private:
  static float power(u32 exponent) { return __builtin_bit_cast(float, (127 + exponent) << 23); }
};
