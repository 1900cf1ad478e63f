// What a build hands to the runner, whatever its op.
#pragma once

namespace cktune {

// One instance, bound to one problem's tensors.
struct Launch {
  virtual ~Launch() = default;
  virtual void run() = 0;
};

// `shape` is `Problem.launch_fields` and then KBatch. `tensors` follow `Problem.pointers`.
// Returns null where CK does not support the problem.
using Prepare = Launch *(*)(const long *shape, void *const *tensors);

} // namespace cktune
