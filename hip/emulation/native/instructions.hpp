// AMD's instructions for the host and for NVPTX. Compiled to bitcode, and linked into a kernel.
//
// The result comes first, and every value is passed by reference, which keeps vectors clear of the
// C calling convention. `intrinsics.py` says which function serves which intrinsic.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using half2 = _Float16 __attribute__((ext_vector_type(2)));
using u32x2 = u32 __attribute__((ext_vector_type(2)));
using u32x4 = u32 __attribute__((ext_vector_type(4)));

#define INSTRUCTION extern "C" __attribute__((always_inline)) void

#ifdef __NVPTX__
constexpr u32 MostThreads = 256; // CK's launch bound; more would cost every kernel shared memory
#define LDS __attribute__((address_space(3)))
#define SHARED LDS __attribute__((loader_uninitialized))
static inline u32 thread_id() { return __nvvm_read_ptx_sreg_tid_x(); }

// A wave of 64 is two warps, which meet at a barrier of their own.
template <u32 Wave> static void meet_wave() {
  if constexpr (Wave == 32)
    asm volatile("bar.warp.sync -1;" ::: "memory");
  else
    asm volatile("bar.sync %0, 64;" ::"r"(1 + thread_id() / 64) : "memory");
}
#else
constexpr u32 MostThreads = 1024;
#define LDS
#define SHARED
extern "C" u32 cktune_thread_id;
extern "C" void cktune_meet_wave(), cktune_meet_block();
static inline u32 thread_id() { return cktune_thread_id; }
template <u32 Wave> static void meet_wave() { cktune_meet_wave(); }
#endif

template <typename T, u32 Count> struct Array {
  T at[Count];
};

// Every lane gives `mine`, and gets what `pick` makes of the whole wave's.
template <u32 Wave, typename T, typename Pick> static void share(const T &mine, Pick pick) {
  static SHARED u8 storage[MostThreads * sizeof(T)] __attribute__((aligned(16)));
  T *const lanes = (T *)storage + thread_id() / Wave * Wave;
  const u32 lane = thread_id() % Wave;
  lanes[lane] = mine;
  meet_wave<Wave>();
  pick(lanes, lane);
  meet_wave<Wave>();
}
