// Candidates that fail in each way that a kernel can, and one that is right.
#include <csignal>
#include <stdexcept>
#include <unistd.h>

#include "launch.hpp"

#define CANDIDATE(name, body)                                                                      \
  extern "C" cktune::Launch *name(const long *, void *const *tensors) {                            \
    struct Candidate : cktune::Launch {                                                            \
      float *a, *b;                                                                                \
      char *output;                                                                                \
      void run() override { body; }                                                                \
    };                                                                                             \
    auto *candidate = new Candidate;                                                               \
    candidate->a = static_cast<float *>(tensors[0]);                                               \
    candidate->b = static_cast<float *>(tensors[1]);                                               \
    candidate->output = static_cast<char *>(tensors[3]);                                           \
    return candidate;                                                                              \
  }

// A GEMM of one fp32 element.
CANDIDATE(multiplies, *reinterpret_cast<float *>(output) = *a * *b)
CANDIDATE(throws, throw std::runtime_error("invalid setting"))
CANDIDATE(crashes, std::raise(SIGSEGV))
CANDIDATE(hangs, pause())
CANDIDATE(writes_nothing, )
CANDIDATE(writes_outside, output[-1] = 0)
