// The machine under the HIP shim. hip_shim_cpu.cpp and hip_shim_cuda.cpp each implement
// it. A failure is a std::runtime_error.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>

namespace machine {

// The start of the hidden arguments of an amdgcn kernel, in code object versions 5 and 6.
struct ImplicitArguments {
  uint32_t blocks[3];
  uint16_t block_size[3], remainder[3];
  bool operator==(const ImplicitArguments &) const = default;
};

struct Kernel;
struct KernelFacts {
  int registers, spill_bytes;
};

void describe(hipDeviceProp_t &properties);
size_t free_memory();
void *allocate(size_t bytes);
void release(void *pointer);
void fill(void *device, int byte, size_t bytes);
void copy(void *to, const void *from, size_t bytes);
void synchronize();

Kernel *load(const char *path, size_t lds_bytes, KernelFacts &facts);
void launch(Kernel &kernel, const ImplicitArguments &grid, unsigned wave, void **arguments);

void *create_event();
void destroy_event(void *event);
void record_event(void *event);
float elapsed_ms(void *start, void *stop);

} // namespace machine
