// Answers the HIP calls of CK's host code and of the runner where there is no AMD GPU.
#include "hip_shim.hpp"

#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>

namespace {

struct Configuration {
  dim3 grid, block;
  size_t dynamic_lds;
  hipStream_t stream;
};

using OnLaunch = void (*)(const char *name, const dim3 *grid, unsigned threads, void **arguments);
using OnFill = void (*)(void *device, int byte, size_t bytes);

std::string arch, message;
OnLaunch on_launch = nullptr;
OnFill on_fill = nullptr;
hipError_t last_error = hipSuccess;
Configuration pushed;
std::map<const void *, std::string> names;
std::map<std::string, machine::Kernel *> kernels;

unsigned wave_size() { return arch.starts_with("gfx9") ? 64 : 32; }

template <typename Body> hipError_t attempt(Body body) {
  try {
    body();
    return hipSuccess;
  } catch (const std::exception &error) {
    message = error.what();
    return last_error = hipErrorUnknown;
  }
}

} // namespace

extern "C" {

// Sets the gcnArchName that CK sees.
void cktune_pose_as(const char *name) { arch = name; }

// While these functions are set, they get each launch and each memset, and nothing is run.
void cktune_record(OnLaunch launch, OnFill fill) { on_launch = launch, on_fill = fill; }

// Makes the retargeted code at `path` serve launches of the kernel `name`.
const char *cktune_bind(const char *name, const char *path, size_t lds_bytes,
                        machine::KernelFacts *facts) {
  const auto status = attempt([&] { kernels[name] = machine::load(path, lds_bytes, *facts); });
  return status == hipSuccess ? nullptr : message.c_str();
}

// What clang's generated host code calls.

void **__hipRegisterFatBinary(const void *) {
  static void *handle;
  return &handle;
}
void __hipUnregisterFatBinary(void **) {}
void __hipRegisterVar(void **, void *, char *, const char *, int, size_t, int, int) {}
void __hipRegisterFunction(void **, const void *stub, char *, const char *name, unsigned, void *,
                           void *, void *, void *, int *) {
  names[stub] = name;
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds, hipStream_t stream) {
  pushed = {grid, block, lds, stream};
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *lds, hipStream_t *stream) {
  *grid = pushed.grid, *block = pushed.block, *lds = pushed.dynamic_lds, *stream = pushed.stream;
  return hipSuccess;
}

hipError_t hipLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments,
                           size_t dynamic_lds, hipStream_t) {
  return attempt([&] {
    const std::string &name = names.at(stub);
    if (block.y != 1 || block.z != 1 || dynamic_lds != 0)
      throw std::runtime_error("only one-dimensional blocks with static LDS can be launched");
    if (on_launch)
      return on_launch(name.c_str(), &grid, block.x, arguments);
    if (!kernels.contains(name))
      throw std::runtime_error("CK launched a kernel that its dry run did not");
    const machine::ImplicitArguments implicit{
        {grid.x, grid.y, grid.z}, {uint16_t(block.x), 1, 1}, {}};
    machine::launch(*kernels[name], implicit, wave_size(), arguments);
  });
}

// HIP's own interface.

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
const char *hipGetErrorString(hipError_t) { return message.c_str(); }

hipError_t hipGetDeviceCount(int *count) {
  *count = 1;
  return hipSuccess;
}

hipError_t hipGetDevice(int *device) {
  *device = 0;
  return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int *version) {
  *version = 0;
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *address, int size, int) {
  return attempt([&] {
    hipDeviceProp_t properties{};
    machine::describe(properties);
    std::snprintf(address, size, "%04x:%02x:%02x.0", properties.pciDomainID, properties.pciBusID,
                  properties.pciDeviceID);
  });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int) {
  return attempt([&] {
    *properties = {};
    machine::describe(*properties);
    properties->major = wave_size() == 64 ? 9 : 10; // CK Tile tells the wave's size by it
    std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", arch.c_str());
  });
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t which, int) {
  if (which != hipDeviceAttributeMultiprocessorCount) {
    *value = wave_size();
    return which == hipDeviceAttributeWarpSize ? hipSuccess : hipErrorInvalidValue;
  }
  hipDeviceProp_t properties;
  const hipError_t status = hipGetDeviceProperties(&properties, 0);
  // The host has none. With a few, a persistent block takes several tiles.
  *value = properties.multiProcessorCount ? properties.multiProcessorCount : 3;
  return status;
}

// So a persistent kernel gets one block for each multiprocessor, whatever would fit.
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *, int, size_t) {
  *blocks = 1;
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
  return attempt([&] { *free_bytes = *total_bytes = machine::free_memory(); });
}

hipError_t hipMalloc(void **pointer, size_t bytes) {
  return attempt([&] { *pointer = machine::allocate(bytes); });
}

hipError_t hipFree(void *pointer) {
  return attempt([&] { machine::release(pointer); });
}

hipError_t hipMemsetAsync(void *device, int byte, size_t bytes, hipStream_t) {
  return attempt([&] { (on_fill ? on_fill : machine::fill)(device, byte, bytes); });
}

hipError_t hipMemset2DAsync(void *device, size_t pitch, int byte, size_t width, size_t rows,
                            hipStream_t stream) {
  if (width == pitch)
    return hipMemsetAsync(device, byte, width * rows, stream);
  for (size_t row = 0; row < rows; ++row)
    if (hipMemsetAsync(static_cast<char *>(device) + row * pitch, byte, width, stream))
      return last_error;
  return hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind) {
  return attempt([&] { machine::copy(to, from, bytes); });
}

hipError_t hipDeviceSynchronize() { return attempt(machine::synchronize); }

hipError_t hipEventCreate(hipEvent_t *event) { return hipEventCreateWithFlags(event, 0); }

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) {
  return attempt([&] { *event = static_cast<hipEvent_t>(machine::create_event()); });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return attempt([&] { machine::destroy_event(event); });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t) {
  return attempt([&] { machine::record_event(event); });
}

hipError_t hipEventSynchronize(hipEvent_t) { return attempt(machine::synchronize); }

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
  return attempt([&] { *milliseconds = machine::elapsed_ms(start, stop); });
}
}
