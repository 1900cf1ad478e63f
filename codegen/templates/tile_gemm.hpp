// CK Tile's GEMM has no device op. This one has Tile Engine's parameters, and launches the kernels
// that Tile Engine would for them.
#define CKTUNE_OTHER_CK_TILE                                                                       \
  "cktune: this CK Tile is newer than TileGemm is written for. Use the CK named at the top of "    \
  "this header, or tune with CKTUNE_CK set to this tree."
#if !__has_include("ck_tile/ops/gemm/pipeline/gemm_pipelines.hpp")
#error                                                                                             \
    "cktune: this CK Tile is older than TileGemm is written for. Use the CK named at the top of this header, or tune with CKTUNE_CK set to this tree."
#else
#define CKTUNE_HAS_TILE_GEMM 1
#include <memory>

// As CK chooses with ROCm 7's compiler. Without it, bf16 does not compile for gfx950.
#if !defined(CK_TILE_USE_LLVM_BUILTIN_BF16) && __clang_major__ >= 20
#define CK_TILE_USE_LLVM_BUILTIN_BF16 1
#endif

// Not all of ops/gemm.hpp, which does not compile after the headers of CK's device ops.
#include "ck_tile/core.hpp"
#include "ck_tile/ops/epilogue/cshuffle_epilogue.hpp"
#include "ck_tile/ops/gemm/pipeline/gemm_pipeline_problem.hpp"

// No macro tells a newer CK Tile apart, so the templates that have changed are tested. That comes
// before the other headers, which a newer CK Tile may lack or need in another order.
namespace cktune::tile_interface {

template <template <typename, typename, typename, typename, typename,
                    ck_tile::GemmPipelineScheduler, bool, ck_tile::TailNumber> class,
          template <typename, typename, typename, typename, typename, typename, typename, typename,
                    int, int, int, int, int, int, int, bool, ck_tile::memory_operation_enum> class>
void take(int);

template <typename Zero>
constexpr bool is_known = requires {
  take<ck_tile::UniversalGemmPipelineProblem, ck_tile::CShuffleEpilogueProblem>(Zero{});
};

// Unlike a failed assertion, this error is the last. The assertion is for a build with no warnings.
template <bool> struct Check {};
template <> struct [[deprecated(CKTUNE_OTHER_CK_TILE)]] Check<false> {};
#pragma clang diagnostic push
#pragma clang diagnostic fatal "-Wdeprecated-declarations"
inline constexpr Check<is_known<int>> checked;
#pragma clang diagnostic pop
static_assert(is_known<int>, CKTUNE_OTHER_CK_TILE);

} // namespace cktune::tile_interface

#include "ck_tile/host/kernel_launch.hpp"
#include "ck_tile/ops/epilogue/default_2d_epilogue.hpp"
#include "ck_tile/ops/gemm/block/block_gemm_areg_breg_creg_v1.hpp"
#include "ck_tile/ops/gemm/block/block_gemm_areg_breg_creg_v1_custom_policy.hpp"
#include "ck_tile/ops/gemm/block/block_gemm_asmem_bsmem_creg_v1_custom_policy.hpp"
#include "ck_tile/ops/gemm/block/block_universal_gemm_as_bs_cr.hpp"
#include "ck_tile/ops/gemm/kernel/gemm_kernel.hpp"
#include "ck_tile/ops/gemm/kernel/gemm_tile_partitioner.hpp"
#include "ck_tile/ops/gemm/pipeline/gemm_pipeline_ag_bg_cr_comp_v3.hpp"
#include "ck_tile/ops/gemm/pipeline/gemm_pipeline_ag_bg_cr_comp_v4.hpp"
#include "ck_tile/ops/gemm/pipeline/gemm_pipeline_ag_bg_cr_mem.hpp"
#include "ck_tile/ops/gemm/pipeline/tile_gemm_shape.hpp"
#include "ck_tile/ops/gemm/pipeline/tile_gemm_traits.hpp"

namespace cktune {

enum class TilePipeline { Compv3, Compv4, Mem };
enum class TileEpilogue { Cshuffle, Default };

// `MayStore` and `MayAdd` say which kernels are compiled: those for KBatch 1, and those for more.
template <typename ALayout, typename BLayout, typename CLayout, typename Input, int TileM,
          int TileN, int TileK, int WarpM, int WarpN, int WarpK, int WarpTileM, int WarpTileN,
          int WarpTileK, TilePipeline Pipeline, ck_tile::GemmPipelineScheduler Scheduler,
          TileEpilogue Epilogue, bool PadM, bool PadN, bool PadK, bool Persistent, int BlocksPerCu,
          bool MayStore = true, bool MayAdd = true>
struct TileGemm : ck::tensor_operation::device::BaseOperator {
  using Output = std::conditional_t<sizeof(Input) == 1, ck_tile::half_t, Input>;
  using Operands = ck_tile::UniversalGemmKernelArgs<1, 1, 0>;

  struct Argument : ck::tensor_operation::device::BaseArgument {
    explicit Argument(const Operands &operands) : operands(operands) {}
    Operands operands;
    void (*kernel)(Operands) = nullptr; // null if none supports them
    dim3 grid, block;
  };

  struct Invoker : ck::tensor_operation::device::BaseInvoker {
    // Queues the kernel, and does not time it.
    float Run(const Argument &argument, const StreamConfig &stream = {}) {
      const auto &g = argument.operands;
      if (g.k_batch > 1)
        ck_tile::hip_check_error(hipMemset2DAsync(g.e_ptr, g.stride_E * sizeof(Output), 0,
                                                  g.N * sizeof(Output), g.M, stream.stream_id_));
      argument.kernel<<<argument.grid, argument.block, 0, stream.stream_id_>>>(g);
      ck_tile::hip_check_error(hipGetLastError());
      return 0;
    }
    float Run(const ck::tensor_operation::device::BaseArgument *argument,
              const StreamConfig &stream = {}) override {
      return Run(*static_cast<const Argument *>(argument), stream);
    }
  };

  // The last three stand where CK's other GEMMs take their elementwise operations.
  struct None {};
  static Argument MakeArgument(const void *a, const void *b, void *c, int m, int n, int k,
                               int stride_a, int stride_b, int stride_c, int k_batch, None = {},
                               None = {}, None = {}) {
    Argument argument({{a}, {b}, {}, c, m, n, k, {stride_a}, {stride_b}, {}, stride_c, k_batch});
    const int steps = (k + k_batch * TileK - 1) / (k_batch * TileK);
    const auto choose = [&](auto has_loop, auto tail) {
      using enum ck_tile::memory_operation_enum;
      if constexpr (MayStore)
        if (k_batch == 1)
          bind<Kernel<has_loop(), tail(), set>>(argument);
      if constexpr (MayAdd && Epilogue == TileEpilogue::Cshuffle)
        if (k_batch > 1)
          bind<Kernel<has_loop(), tail(), atomic_add>>(argument);
    };
    using Loop = Stages<true, ck_tile::TailNumber::Full>;
    Loop::TailHandler(choose, Loop::BlockHasHotloop(steps), Loop::GetBlockLoopTailNum(steps));
    return argument;
  }

  static std::unique_ptr<Argument> MakeArgumentPointer(const void *a, const void *b, void *c, int m,
                                                       int n, int k, int stride_a, int stride_b,
                                                       int stride_c, int k_batch, None = {},
                                                       None = {}, None = {}) {
    return std::make_unique<Argument>(
        MakeArgument(a, b, c, m, n, k, stride_a, stride_b, stride_c, k_batch));
  }

  static bool IsSupportedArgument(const Argument &argument) { return argument.kernel; }
  bool IsSupportedArgument(const ck::tensor_operation::device::BaseArgument *argument) override {
    return IsSupportedArgument(*static_cast<const Argument *>(argument));
  }
  static Invoker MakeInvoker() { return {}; }
  static std::unique_ptr<Invoker> MakeInvokerPointer() { return std::make_unique<Invoker>(); }
  int GetKPerBlock() const { return TileK; }

private:
  using Shape = ck_tile::TileGemmShape<ck_tile::sequence<TileM, TileN, TileK>,
                                       ck_tile::sequence<WarpM, WarpN, WarpK>,
                                       ck_tile::sequence<WarpTileM, WarpTileN, WarpTileK>>;
  using Traits =
      ck_tile::TileGemmUniversalTraits<PadM, PadN, PadK, Pipeline == TilePipeline::Compv4, ALayout,
                                       BLayout, CLayout, false, false, Persistent>;

  template <typename Problem> static auto stages() {
    if constexpr (Pipeline == TilePipeline::Compv3)
      return std::type_identity<ck_tile::GemmPipelineAgBgCrCompV3<Problem>>{};
    else if constexpr (Pipeline == TilePipeline::Compv4)
      return std::type_identity<ck_tile::GemmPipelineAgBgCrCompV4<Problem>>{};
    else
      return std::type_identity<ck_tile::GemmPipelineAgBgCrMem<Problem>>{};
  }
  template <bool HasLoop, ck_tile::TailNumber Tail>
  using Stages =
      decltype(stages<ck_tile::UniversalGemmPipelineProblem<Input, Input, float, Shape, Traits,
                                                            Scheduler, HasLoop, Tail>>())::type;

  using Nothing = ck_tile::tuple<>;
  using Copy = ck_tile::element_wise::PassThrough;
  template <ck_tile::memory_operation_enum Write>
  using Shuffled = ck_tile::CShuffleEpilogue<ck_tile::CShuffleEpilogueProblem<
      Input, Input, Nothing, float, Output, Nothing, CLayout, Copy, TileM, TileN, WarpM, WarpN,
      WarpTileM, WarpTileN, WarpTileK, false, Write>>;
  using Direct = ck_tile::DefaultGemm2DEpilogue<ck_tile::DefaultGemm2DEpilogueProblem<
      Input, Input, Nothing, float, Output, Nothing, CLayout, Copy, TileM, TileN, PadM, PadN,
      WarpTileM, WarpTileN, WarpTileK, false>>;

  template <bool HasLoop, ck_tile::TailNumber Tail, ck_tile::memory_operation_enum Write>
  using Kernel = ck_tile::GemmKernel<
      ck_tile::GemmSpatiallyLocalTilePartitioner<Shape, 8, 4>, Stages<HasLoop, Tail>,
      std::conditional_t<Epilogue == TileEpilogue::Cshuffle, Shuffled<Write>, Direct>>;

  template <typename Chosen> static void bind(Argument &argument) {
    const auto &g = argument.operands;
    if (!Chosen::IsSupportedArgument(g))
      return;
    argument.kernel = ck_tile::kentry<BlocksPerCu, Chosen, Operands>;
    argument.block = Chosen::BlockSize();
    argument.grid = Chosen::GridSize(g.M, g.N, g.k_batch);
    if constexpr (Persistent) {
      int device, units, resident;
      ck_tile::hip_check_error(hipGetDevice(&device));
      ck_tile::hip_check_error(
          hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, device));
      ck_tile::hip_check_error(hipOccupancyMaxActiveBlocksPerMultiprocessor(
          &resident, argument.kernel, argument.block.x, 0));
      argument.grid = dim3(units * resident);
    }
  }
};

} // namespace cktune
#endif
