// The HIP calls that verifying and timing need, for Python's ctypes. The same file is linked
// against ROCm's runtime and against the HIP shim. Each function returns null, or what went wrong.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <stdexcept>
#include <string>

#include "launch.hpp"

namespace {

void check(hipError_t status) {
  if (status != hipSuccess)
    throw std::runtime_error(hipGetErrorString(status));
}

template <typename Body> const char *attempt(Body body) {
  static std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception &error) {
    message = error.what();
    return message.c_str();
  }
}

} // namespace

struct DeviceFacts {
  char name[256], arch[256], address[32];
  long long multiprocessors, clock_khz, memory_clock_khz, bus_bits, free_bytes, total_bytes;
  long long registers, lds_bytes, max_threads; // per multiprocessor
  long long is_integrated, runtime_version;
};

extern "C" {

const char *cktune_count_devices(int *count) {
  return attempt([&] { check(hipGetDeviceCount(count)); });
}

// Describes the first visible device.
const char *cktune_device(DeviceFacts *facts) {
  return attempt([&] {
    int version = 0;
    hipDeviceProp_t properties{};
    check(hipGetDeviceProperties(&properties, 0));
    check(hipDeviceGetPCIBusId(facts->address, sizeof facts->address, 0));
    check(hipRuntimeGetVersion(&version));
    size_t free_bytes = 0, total_bytes = 0;
    check(hipMemGetInfo(&free_bytes, &total_bytes));
    std::snprintf(facts->name, sizeof facts->name, "%s", properties.name);
    std::snprintf(facts->arch, sizeof facts->arch, "%s", properties.gcnArchName);
    facts->multiprocessors = properties.multiProcessorCount;
    facts->clock_khz = properties.clockRate;
    facts->memory_clock_khz = properties.memoryClockRate;
    facts->bus_bits = properties.memoryBusWidth;
    facts->free_bytes = free_bytes;
    facts->total_bytes = total_bytes;
    facts->registers = properties.regsPerBlock;
    facts->lds_bytes = properties.maxSharedMemoryPerMultiProcessor;
    facts->max_threads = properties.maxThreadsPerMultiProcessor;
    facts->is_integrated = properties.integrated;
    facts->runtime_version = version;
  });
}

const char *cktune_allocate(void **pointer, size_t bytes) {
  return attempt([&] { check(hipMalloc(pointer, bytes)); });
}

const char *cktune_free(void *pointer) {
  return attempt([&] { check(hipFree(pointer)); });
}

const char *cktune_fill(void *device, int byte, size_t bytes) {
  return attempt([&] { check(hipMemsetAsync(device, byte, bytes, nullptr)); });
}

const char *cktune_upload(void *device, const void *host, size_t bytes) {
  return attempt([&] { check(hipMemcpy(device, host, bytes, hipMemcpyHostToDevice)); });
}

const char *cktune_copy(void *to, const void *from, size_t bytes) {
  return attempt([&] { check(hipMemcpy(to, from, bytes, hipMemcpyDeviceToDevice)); });
}

const char *cktune_download(void *host, const void *device, size_t bytes) {
  return attempt([&] { check(hipMemcpy(host, device, bytes, hipMemcpyDeviceToHost)); });
}

const char *cktune_prepare(cktune::Launch **launch, cktune::Prepare prepare, const long *shape,
                           void *const *tensors) {
  return attempt([&] { *launch = prepare(shape, tensors); });
}

const char *cktune_run(cktune::Launch *launch) {
  return attempt([&] {
    launch->run();
    check(hipDeviceSynchronize());
  });
}

// Filling `scratch` empties the caches. It also keeps the GPU busy while the host queues the
// launch, so that the events enclose the kernel alone. A default event would add a write-back
// of the caches to the time.
const char *cktune_time(cktune::Launch *launch, void *scratch, size_t bytes, float *milliseconds) {
  return attempt([&] {
    hipEvent_t start, stop;
    check(hipEventCreateWithFlags(&start, hipEventDisableSystemFence));
    check(hipEventCreateWithFlags(&stop, hipEventDisableSystemFence));
    check(hipMemsetAsync(scratch, 0, bytes, nullptr));
    check(hipEventRecord(start, nullptr));
    launch->run();
    check(hipEventRecord(stop, nullptr));
    check(hipEventSynchronize(stop));
    check(hipEventElapsedTime(milliseconds, start, stop));
    check(hipEventDestroy(start));
    check(hipEventDestroy(stop));
  });
}
}
