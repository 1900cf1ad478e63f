// A HIP runtime whose GPUs are the lines of FAKE_GPUS: name|arch|multiprocessors|GiB|integrated.
// Like the real one, it hides a GPU that it does not know, though that GPU keeps its index.
//
// Its clock moves only when a kernel of scripted.cpp runs between two events, or when the caches
// are flushed. Each timed launch of kernel N takes the next time from the file FAKE_SCRIPT/N, whose
// last time repeats. FAKE_SCRIPT/log has a line for each launch and each flush.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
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

double clock_ms = 0;
bool is_timing = false;

std::string script_file(const std::string &name) {
  const char *folder = std::getenv("FAKE_SCRIPT");
  return folder ? folder + ("/" + name) : "/dev/null";
}

void log(const std::string &line) {
  std::ofstream(script_file("log"), std::ios::app) << line << '\n';
}

double &time_of(hipEvent_t event) { return *reinterpret_cast<double *>(event); }

} // namespace

extern "C" {

#ifdef EMULATED
void rj_vm_create() {}
#endif

void fake_launch(int kernel) {
  static std::map<int, size_t> launches;
  log((is_timing ? "time " : "run ") + std::to_string(kernel));
  if (!is_timing)
    return;
  std::ifstream file(script_file(std::to_string(kernel)));
  const std::vector<double> times(std::istream_iterator<double>{file}, {});
  clock_ms += times.at(std::min(launches[kernel]++, times.size() - 1));
}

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
  if (bytes >> 24 == 0)
    return std::memset(to, byte, bytes), hipSuccess;
  log("flush " + std::to_string(bytes >> 20));
  return clock_ms += 64, hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind) {
  return std::memcpy(to, from, bytes), hipSuccess;
}

// A build has code for one target, and ROCm 6.4 launches nothing unless it has code for all.
hipError_t hipDeviceSynchronize() {
  return visible().size() == 1 ? hipSuccess : hipErrorNotInitialized;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  *event = reinterpret_cast<hipEvent_t>(new double);
  return flags == hipEventDisableSystemFence ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t) {
  return time_of(event) = clock_ms, is_timing = !is_timing, hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
hipError_t hipEventDestroy(hipEvent_t event) { return delete &time_of(event), hipSuccess; }

// The time of a kernel that has no script says which GPU took it.
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
  const double elapsed = time_of(stop) - time_of(start);
  return *milliseconds = elapsed ? elapsed : 1 + visible()[0].index, hipSuccess;
}
}
