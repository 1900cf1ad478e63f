// Runs a kernel on the host: one block at a time, with a fibre for each thread.
#include "hip_shim.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <map>
#include <span>
#include <stdexcept>

// What the retargeted kernel reads.
extern "C" {
uint32_t cktune_thread_id, cktune_block_id[3];
machine::ImplicitArguments cktune_implicit;
alignas(256) unsigned char cktune_lds[256 * 1024];

// LLVM calls this for gfx950's conversion to bf16, and libgcc has it only from GCC 13. The result
// is the low half of the register.
float __truncsfbf2(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
}

namespace {

constexpr size_t StackBytes = 512 * 1024;
constexpr int Poison = 0xff; // a NaN in every floating-point type

enum class State { Running, AtBarrier, Finished };

struct Fibre {
  void *stack = nullptr, *pointer;
  State state;
};

void *scheduler;
Fibre fibres[1024];
void (*entry)(void **);
void **entry_arguments;
std::map<void *, size_t> mapped;

// Saves the callee-saved registers on this stack, and resumes from the stack pointer `to`.
// swapcontext would do, but it makes a system call, and waves switch at every matrix instruction.
__attribute__((naked)) void switch_stacks(void **from, void *to) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
      "mov %rsp, (%rdi); mov %rsi, %rsp;"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

void yield(State state) {
  fibres[cktune_thread_id].state = state;
  switch_stacks(&fibres[cktune_thread_id].pointer, scheduler);
}

// Memory between two pages that cannot be touched.
void *map_guarded(size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE), size = (bytes + page - 1) / page * page;
  void *region = mmap(nullptr, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED)
    throw std::runtime_error("out of memory");
  void *usable = static_cast<char *>(region) + page;
  if (mprotect(usable, size, PROT_READ | PROT_WRITE) != 0)
    throw std::runtime_error("out of memory");
  mapped[usable] = size;
  return usable;
}

void start_fibre() {
  entry(entry_arguments);
  yield(State::Finished);
}

// Runs one wave up to the next barrier. Each pass takes its lanes to where they next meet.
void run_wave(unsigned first, unsigned end, bool backwards) {
  for (bool running = true; running;) {
    running = false;
    for (unsigned i = first; i < end; ++i) {
      Fibre &fibre = fibres[cktune_thread_id = backwards ? first + end - 1 - i : i];
      if (fibre.state == State::Running)
        switch_stacks(&scheduler, fibre.pointer);
      running |= fibre.state == State::Running;
    }
  }
}

// Neighbouring blocks take the threads in opposite orders, so that a missing barrier gives a wrong
// result in one of them.
void run_block(unsigned threads, unsigned wave, bool backwards) {
  const std::span block(fibres, threads);
  for (Fibre &fibre : block) {
    if (!fibre.stack)
      fibre.stack = map_guarded(StackBytes);
    // Six registers, the address to return to, and a slot that aligns the stack as a call does.
    void **top = reinterpret_cast<void **>(static_cast<char *>(fibre.stack) + StackBytes);
    top[-2] = reinterpret_cast<void *>(start_fibre);
    fibre.pointer = top - 8;
    fibre.state = State::Running;
  }
  const unsigned waves = (threads + wave - 1) / wave;
  for (bool waiting = true; waiting;) {
    for (unsigned i = 0; i < waves; ++i) {
      const unsigned first = (backwards ? waves - 1 - i : i) * wave;
      run_wave(first, std::min(first + wave, threads), backwards);
    }
    waiting = false;
    for (Fibre &fibre : block)
      if (fibre.state == State::AtBarrier)
        fibre.state = State::Running, waiting = true;
  }
}

[[noreturn]] void no_clock() { throw std::runtime_error("the cpu back end cannot time a kernel"); }

} // namespace

extern "C" void cktune_meet_wave() { yield(State::Running); }
extern "C" void cktune_meet_block() { yield(State::AtBarrier); }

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
void release(void *pointer) {
  const size_t page = sysconf(_SC_PAGESIZE);
  munmap(static_cast<char *>(pointer) - page, mapped.extract(pointer).mapped() + 2 * page);
}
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

void launch(Kernel &kernel, const ImplicitArguments &grid, unsigned wave, void **arguments) {
  entry = kernel.entry;
  entry_arguments = arguments;
  cktune_implicit = grid;
  bool backwards = false;
  auto &[x, y, z] = cktune_block_id;
  for (z = 0; z < grid.blocks[2]; ++z)
    for (y = 0; y < grid.blocks[1]; ++y)
      for (x = 0; x < grid.blocks[0]; ++x) {
        std::memset(cktune_lds, Poison, kernel.lds_bytes);
        run_block(grid.block_size[0], wave, backwards = !backwards);
      }
}

void *create_event() { no_clock(); }
void destroy_event(void *) { no_clock(); }
void record_event(void *) { no_clock(); }
float elapsed_ms(void *, void *) { no_clock(); }

} // namespace machine
