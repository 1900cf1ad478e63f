// What a build hands to the runner, whatever its op.
#pragma once

namespace cktune {

// One instance, bound to one problem's tensors.
struct Launch {
  virtual ~Launch() = default;
  virtual void run() = 0;
};

// `tensors` are A, B, D, E and a workspace as large as A, B and E together, plus 256 bytes.
// Returns null where CK does not support the problem.
using Prepare = Launch *(*)(const long *shape, void *const *tensors);

} // namespace cktune
