// A HIP runtime whose GPUs are the lines of FAKE_GPUS: name|arch|multiprocessors|GiB|integrated.
// Like the real one, it hides a GPU that it does not know, though that GPU keeps its index.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Gpu {
  int index;
  std::vector<std::string> fields;
};

std::vector<std::string> split(const char *text, char at) {
  std::vector<std::string> parts;
  std::istringstream stream(text ? text : "");
  for (std::string part; std::getline(stream, part, at);)
    parts.push_back(part);
  return parts;
}

std::vector<Gpu> visible() {
  const auto lines = split(std::getenv("FAKE_GPUS"), '\n');
  auto chosen = split(std::getenv("HIP_VISIBLE_DEVICES"), ',');
  for (size_t i = 0, all = chosen.empty(); all && i < lines.size(); ++i)
    chosen.push_back(std::to_string(i));
  std::vector<Gpu> gpus;
  for (const auto &each : chosen)
    if (const size_t index = std::stoi(each); index < lines.size())
      for (const char *known : {"gfx942", "gfx1010", "gfx1036", "gfx1100"})
        if (const auto fields = split(lines[index].c_str(), '|'); fields[1].starts_with(known))
          gpus.push_back({int(index), fields});
  return gpus;
}

} // namespace

extern "C" {

#ifdef EMULATED
void rj_vm_create() {}
#endif

const char *hipGetErrorString(hipError_t status) {
  return status == hipErrorNoDevice ? "no ROCm-capable device is detected" : "refused";
}

hipError_t hipGetDeviceCount(int *count) {
  return (*count = visible().size()) ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  if (visible().empty())
    return hipErrorNoDevice;
  const auto fields = visible()[device].fields;
  std::strcpy(properties->name, fields[0].c_str());
  std::strcpy(properties->gcnArchName, fields[1].c_str());
  properties->multiProcessorCount = std::stoi(fields[2]);
  properties->clockRate = 2100000;
  properties->integrated = std::stoi(fields[4]);
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *address, int size, int device) {
  std::snprintf(address, size, "0000:%02x:00.0", visible()[device].index);
  return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int *version) { return *version = 60443484, hipSuccess; }

hipError_t hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
  *free_bytes = *total_bytes = std::stoul(visible()[0].fields[3]) << 30;
  return hipSuccess;
}

hipError_t hipMalloc(void **pointer, size_t bytes) {
  return *pointer = std::malloc(bytes), hipSuccess;
}

hipError_t hipFree(void *pointer) { return std::free(pointer), hipSuccess; }

hipError_t hipMemsetAsync(void *to, int byte, size_t bytes, hipStream_t) {
  return std::memset(to, byte, bytes >> 24 ? 0 : bytes), hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind) {
  return std::memcpy(to, from, bytes), hipSuccess;
}

// A build has code for one target, and ROCm 6.4 launches nothing unless it has code for all.
hipError_t hipDeviceSynchronize() {
  return visible().size() == 1 ? hipSuccess : hipErrorNotInitialized;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *, unsigned flags) {
  return flags == hipEventDisableSystemFence ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipSuccess; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
hipError_t hipEventDestroy(hipEvent_t) { return hipSuccess; }

// So a time says which GPU took it.
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t, hipEvent_t) {
  return *milliseconds = 1 + visible()[0].index, hipSuccess;
}
}
