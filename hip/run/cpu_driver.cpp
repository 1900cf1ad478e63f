// The cpu back end with the interface of a GPU's driver, for drivers.py. Each function returns 0 on
// success. None may be called from two threads at once.
#include <stdexcept>
#include <string>

#include "hip_shim.hpp"

namespace {

struct Function {
  machine::Kernel *kernel;
  unsigned wave;
};

std::string message;

template <typename Body> int attempt(Body body) {
  try {
    body();
    return 0;
  } catch (const std::exception &error) {
    message = error.what();
    return 1;
  }
}

} // namespace

extern "C" {

const char *cktune_cpu_error() { return message.c_str(); }

int cktune_cpu_load(Function **function, const char *path, size_t lds_bytes, unsigned wave) {
  machine::KernelFacts facts;
  return attempt([&] { *function = new Function{machine::load(path, lds_bytes, facts), wave}; });
}

// As hipModuleLaunchKernel.
int cktune_cpu_launch(Function *function, unsigned x, unsigned y, unsigned z, unsigned threads,
                      unsigned, unsigned, unsigned, void *, void **arguments, void **) {
  const machine::ImplicitArguments grid{{x, y, z}, {uint16_t(threads), 1, 1}, {}};
  return attempt([&] { machine::launch(*function->kernel, grid, function->wave, arguments); });
}

// As hipMemsetD8Async.
int cktune_cpu_fill(void *to, unsigned char byte, size_t bytes, void *) {
  return attempt([&] { machine::fill(to, byte, bytes); });
}
}
