// Runs a kernel on the host: one block at a time, with a fibre for each thread.
#include "standin.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>

// What the retargeted kernel reads.
extern "C" {
uint32_t cktune_thread_id, cktune_block_id[3];
machine::ImplicitArguments cktune_implicit;
alignas(256) unsigned char cktune_lds[256 * 1024];
}

namespace {

constexpr size_t StackBytes = 512 * 1024;
constexpr int Poison = 0xff; // a NaN in every floating-point type

struct Fibre {
  ucontext_t context;
  void *stack = nullptr;
  bool finished;
};

ucontext_t scheduler;
Fibre fibres[1024];
void (*entry)(void **);
void **entry_arguments;

// Memory between two pages that cannot be touched.
void *map_guarded(size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE), size = (bytes + page - 1) / page * page;
  void *region = mmap(nullptr, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED)
    throw std::runtime_error("out of memory");
  void *usable = static_cast<char *>(region) + page;
  if (mprotect(usable, size, PROT_READ | PROT_WRITE) != 0)
    throw std::runtime_error("out of memory");
  return usable;
}

void start_fibre() {
  entry(entry_arguments);
  fibres[cktune_thread_id].finished = true;
}

// Each pass runs every thread up to its next barrier. Neighbouring blocks take the threads in
// opposite orders, so that a missing barrier gives a wrong result in one of them.
void run_block(unsigned threads, bool backwards) {
  for (unsigned i = 0; i < threads; ++i) {
    Fibre &fibre = fibres[i];
    if (!fibre.stack)
      fibre.stack = map_guarded(StackBytes);
    getcontext(&fibre.context);
    fibre.context.uc_stack = {.ss_sp = fibre.stack, .ss_flags = 0, .ss_size = StackBytes};
    fibre.context.uc_link = &scheduler;
    makecontext(&fibre.context, start_fibre, 0);
    fibre.finished = false;
  }
  while (std::any_of(fibres, fibres + threads, [](const Fibre &f) { return !f.finished; }))
    for (unsigned i = 0; i < threads; ++i) {
      cktune_thread_id = backwards ? threads - 1 - i : i;
      if (!fibres[cktune_thread_id].finished)
        swapcontext(&scheduler, &fibres[cktune_thread_id].context);
    }
}

[[noreturn]] void no_clock() { throw std::runtime_error("the cpu back end cannot time a kernel"); }

} // namespace

extern "C" void cktune_yield() { swapcontext(&fibres[cktune_thread_id].context, &scheduler); }

namespace machine {

struct Kernel {
  void (*entry)(void **);
  size_t lds_bytes;
};

void describe(hipDeviceProp_t &properties) {
  std::snprintf(properties.name, sizeof properties.name, "cpu");
}

size_t free_memory() { return size_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }
void *allocate(size_t bytes) { return map_guarded(bytes); }
void fill(void *device, int byte, size_t bytes) { std::memset(device, byte, bytes); }
void copy(void *to, const void *from, size_t bytes) { std::memcpy(to, from, bytes); }
void synchronize() {}

Kernel *load(const char *path, size_t lds_bytes, KernelFacts &facts) {
  void *library = dlopen(path, RTLD_NOW);
  void *symbol = library ? dlsym(library, "cktune_entry") : nullptr;
  if (!symbol)
    throw std::runtime_error(dlerror());
  if (lds_bytes > sizeof cktune_lds)
    throw std::runtime_error("the kernel needs more LDS than any GPU has");
  facts = {};
  return new Kernel{reinterpret_cast<void (*)(void **)>(symbol), lds_bytes};
}

void launch(Kernel &kernel, const ImplicitArguments &grid, void **arguments) {
  entry = kernel.entry;
  entry_arguments = arguments;
  cktune_implicit = grid;
  bool backwards = false;
  auto &[x, y, z] = cktune_block_id;
  for (z = 0; z < grid.blocks[2]; ++z)
    for (y = 0; y < grid.blocks[1]; ++y)
      for (x = 0; x < grid.blocks[0]; ++x) {
        std::memset(cktune_lds, Poison, kernel.lds_bytes);
        run_block(grid.block_size[0], backwards = !backwards);
      }
}

void *create_event() { no_clock(); }
void destroy_event(void *) { no_clock(); }
void record_event(void *) { no_clock(); }
float elapsed_ms(void *, void *) { no_clock(); }

} // namespace machine
