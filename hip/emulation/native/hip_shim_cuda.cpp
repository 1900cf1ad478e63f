// Runs a kernel on an NVIDIA GPU through the driver, so that no CUDA toolkit is needed.
#include "hip_shim.hpp"

#include <dlfcn.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace {

// The numbers of the driver API's enumerators.
enum DeviceAttribute {
  ClockRate = 13,
  MultiprocessorCount = 16,
  PciBusId = 33,
  PciDeviceId = 34,
  MemoryClockRate = 36,
  GlobalMemoryBusWidth = 37,
  MaxThreadsPerMultiprocessor = 39,
  PciDomainId = 50,
  MaxSharedMemoryPerMultiprocessor = 81,
  MaxRegistersPerMultiprocessor = 82,
};
enum FunctionAttribute { LocalSizeBytes = 3, NumRegs = 4, MaxDynamicSharedSizeBytes = 8 };

template <typename... Arguments> auto driver_function(const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    throw std::runtime_error("NVIDIA's driver (libcuda.so.1) is not installed");
  void *symbol = dlsym(library, name);
  if (!symbol)
    throw std::runtime_error(std::string("NVIDIA's driver is too old: it has no ") + name);
  return reinterpret_cast<int (*)(Arguments...)>(symbol);
}

template <typename... Arguments> void call_raw(const char *name, Arguments... arguments) {
  if (const int status = driver_function<Arguments...>(name)(arguments...)) {
    const char *text = "unknown error";
    driver_function<int, const char **>("cuGetErrorString")(status, &text);
    throw std::runtime_error(std::string(name) + ": " + (text ? text : "unknown error"));
  }
}

int current_device() {
  static const int device = [] {
    int first = 0;
    void *context = nullptr;
    call_raw("cuInit", 0u);
    call_raw("cuDeviceGet", &first, 0);
    call_raw("cuDevicePrimaryCtxRetain", &context, first);
    call_raw("cuCtxSetCurrent", context);
    return first;
  }();
  return device;
}

template <typename... Arguments> void call(const char *name, Arguments... arguments) {
  current_device();
  call_raw(name, arguments...);
}

int attribute(DeviceAttribute which) {
  int value = 0;
  call("cuDeviceGetAttribute", &value, which, current_device());
  return value;
}

constexpr void *DefaultStream = nullptr;

} // namespace

namespace machine {

struct Kernel {
  void *function, *implicit_on_device;
  unsigned lds_bytes;
  ImplicitArguments implicit;
  // An argument that is too large for NVIDIA's parameter space lies in constant memory.
  void *large_on_device = nullptr;
  int large_index = 0;
  std::string large = {};
};

void describe(hipDeviceProp_t &properties) {
  call("cuDeviceGetName", +properties.name, int(sizeof properties.name), current_device());
  properties.multiProcessorCount = attribute(MultiprocessorCount);
  properties.pciDomainID = attribute(PciDomainId);
  properties.pciBusID = attribute(PciBusId);
  properties.pciDeviceID = attribute(PciDeviceId);
  properties.clockRate = attribute(ClockRate);
  properties.memoryClockRate = attribute(MemoryClockRate);
  properties.memoryBusWidth = attribute(GlobalMemoryBusWidth);
  properties.regsPerBlock = attribute(MaxRegistersPerMultiprocessor);
  properties.maxSharedMemoryPerMultiProcessor = attribute(MaxSharedMemoryPerMultiprocessor);
  properties.maxThreadsPerMultiProcessor = attribute(MaxThreadsPerMultiprocessor);
}

size_t free_memory() {
  size_t free_bytes = 0, total_bytes = 0;
  call("cuMemGetInfo_v2", &free_bytes, &total_bytes);
  return free_bytes;
}

void *allocate(size_t bytes) {
  void *pointer = nullptr;
  call("cuMemAlloc_v2", &pointer, bytes);
  return pointer;
}

void release(void *pointer) { call("cuMemFree_v2", pointer); }

void fill(void *device, int byte, size_t bytes) {
  call("cuMemsetD8Async", device, static_cast<unsigned char>(byte), bytes, DefaultStream);
}

void copy(void *to, const void *from, size_t bytes) { call("cuMemcpy", to, from, bytes); }
void synchronize() { call("cuCtxSynchronize"); }

Kernel *load(const char *path, size_t lds_bytes, KernelFacts &facts) {
  void *module = nullptr;
  size_t size = 0;
  Kernel kernel{nullptr, nullptr, unsigned(lds_bytes), {}};
  call("cuModuleLoad", &module, path);
  call("cuModuleGetFunction", &kernel.function, module, "cktune_kernel");
  call("cuModuleGetGlobal_v2", &kernel.implicit_on_device, &size, module, "cktune_implicit");
  void *index = nullptr;
  const auto find =
      driver_function<void **, size_t *, void *, const char *>("cuModuleGetGlobal_v2");
  if (find(&index, &size, module, "cktune_large_index") == 0) {
    copy(&kernel.large_index, index, sizeof kernel.large_index);
    call("cuModuleGetGlobal_v2", &kernel.large_on_device, &size, module, "cktune_large");
    kernel.large.resize(size);
  }
  // LDS is dynamic shared memory here, because static shared memory ends at 48 KiB.
  call("cuFuncSetAttribute", kernel.function, MaxDynamicSharedSizeBytes, int(lds_bytes));
  call("cuFuncGetAttribute", &facts.registers, NumRegs, kernel.function);
  call("cuFuncGetAttribute", &facts.spill_bytes, LocalSizeBytes, kernel.function);
  return new Kernel(kernel);
}

void launch(Kernel &kernel, const ImplicitArguments &grid, unsigned, void **arguments) {
  if (!(kernel.implicit == grid)) { // only the first launch, which is never timed, pays for this
    copy(kernel.implicit_on_device, &grid, sizeof grid);
    kernel.implicit = grid;
  }
  const std::string_view large(static_cast<char *>(arguments[kernel.large_index]),
                               kernel.large.size());
  if (kernel.large != large) {
    copy(kernel.large_on_device, large.data(), large.size());
    kernel.large = large;
  }
  call("cuLaunchKernel", kernel.function, grid.blocks[0], grid.blocks[1], grid.blocks[2],
       unsigned(grid.block_size[0]), 1u, 1u, kernel.lds_bytes, DefaultStream, arguments,
       static_cast<void **>(nullptr));
}

void *create_event() {
  void *event = nullptr;
  call("cuEventCreate", &event, 0u);
  return event;
}

void destroy_event(void *event) { call("cuEventDestroy_v2", event); }
void record_event(void *event) { call("cuEventRecord", event, DefaultStream); }

float elapsed_ms(void *start, void *stop) {
  float milliseconds = 0;
  call("cuEventElapsedTime", &milliseconds, start, stop);
  return milliseconds;
}

} // namespace machine
