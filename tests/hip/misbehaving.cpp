// Candidates that fail in each way that a kernel can.
#include <csignal>
#include <stdexcept>
#include <unistd.h>

#include "launch.hpp"

#define CANDIDATE(name, body)                                                                      \
  extern "C" cktune::Launch *name(const long *, void *const *tensors) {                            \
    struct Candidate : cktune::Launch {                                                            \
      char *output;                                                                                \
      void run() override { body; }                                                                \
    };                                                                                             \
    auto *candidate = new Candidate;                                                               \
    candidate->output = static_cast<char *>(tensors[3]);                                           \
    return candidate;                                                                              \
  }

CANDIDATE(throws, throw std::runtime_error("invalid setting"))
CANDIDATE(crashes, std::raise(SIGSEGV))
CANDIDATE(hangs, pause())
CANDIDATE(writes_nothing, )
CANDIDATE(writes_outside, output[-1] = 0)
