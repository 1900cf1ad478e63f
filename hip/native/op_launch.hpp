// Any of CK's device ops as a `Launch`.
#pragma once

#include "ck/stream_config.hpp"
#include "launch.hpp"

namespace cktune {

// Converts to whichever pointer an op takes.
struct Pointer {
  void *address;
  template <typename T> operator T *() const { return static_cast<T *>(address); }
};

template <typename Op> struct OpLaunch final : Launch {
  explicit OpLaunch(const typename Op::Argument &argument) : argument(argument) {}
  void run() override { Op::MakeInvoker().Run(argument, StreamConfig{}); }
  typename Op::Argument argument;
};

template <typename Op> Launch *if_supported(const typename Op::Argument &argument) {
  return Op::IsSupportedArgument(argument) ? new OpLaunch<Op>(argument) : nullptr;
}

} // namespace cktune
