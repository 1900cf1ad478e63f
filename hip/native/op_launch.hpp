// Any op's call as a `Launch`, from the numbers and pointers that Python passes.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "launch.hpp"

namespace cktune {

template <typename Shape, typename Prepare, typename Layout>
Launch *bound(Prepare prepare, Layout layout, const long *numbers, void *const *pointers) {
  struct Bound final : Launch {
    void run() override { call->run({}); }
    Shape shape{}; // some ops keep references into it
    decltype(prepare(Shape{}, {}, 0)) call;
  };
  auto launch = std::make_unique<Bound>();
  constexpr int count = sizeof(Shape) / sizeof(int);
  int fields[count];
  std::copy_n(numbers, count, fields);
  std::memcpy(&launch->shape, fields, sizeof fields);
  launch->shape.layout = layout;
  typename Shape::Pointers tensors;
  std::memcpy(&tensors, pointers, sizeof tensors);
  launch->call = prepare(launch->shape, tensors, numbers[count]);
  if (!launch->call->is_supported())
    return nullptr;
  if (launch->call->workspace_bytes() > tensors.workspace_bytes)
    throw std::length_error("CK asks for a larger workspace than the problem provides");
  return launch.release();
}

} // namespace cktune
