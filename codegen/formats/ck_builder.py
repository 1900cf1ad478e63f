"""Forward convolutions as the signature and algorithm values of CK Builder."""

from collections.abc import Sequence
from typing import Any

from cktune.codegen.cpp import NOT_VERIFIED, render, stated_flags
from cktune.solver import InputError, Instance, Target
from cktune.solver.kernels.matrix.shuffle import TYPE, WIDE
from cktune.solver.model.parameter import Values

# By the Builder's names. A value is a number, a flag, a sequence, an enumerator or more fields.
Fields = dict[str, Any]

_TYPES = {"fp16": "FP16", "bf16": "BF16", "fp32": "FP32", "int8": "I8"}
_SPECIALIZATIONS = {
    "Default": "DEFAULT",
    "Filter1x1Pad0": "FILTER_1X1_PAD0",
    "Filter1x1Stride1Pad0": "FILTER_1X1_STRIDE1_PAD0",
    "Filter3x3": "FILTER_3x3",
}
_DL_COPY = (
    "thread_slice_lengths thread_cluster_lengths thread_cluster_arrange_order src_access_order "
    "src_vector_tensor_lengths src_vector_tensor_contiguous_dim_order dst_vector_tensor_lengths"
)


def builder_header(
    instances: Sequence[Instance],
    target: Target,
    *,
    evidence: str = "model",
    flags: Sequence[str] | None = None,
    ck: str = NOT_VERIFIED,
) -> str:
    """A header that needs only CK and the Builder. `cktune::builder::Instance` is the first
    instance."""
    for instance in instances:
        if obstacle := _obstacle(instance):
            raise InputError(f"CK Builder cannot express {obstacle}; use --format header")
    return render(
        "builder.hpp.j2",
        described=[(each, _signature(each), _algorithm(each)) for each in instances],
        evidence=evidence,
        ck=ck,
        flags=stated_flags(instances, target, flags),
    )


def _obstacle(instance: Instance) -> str | None:
    signature, params = instance.signature, instance.params
    if not instance.family.device_op.startswith("DeviceGroupedConvFwd"):
        return f"the op {instance.family.op}, only conv-fwd"
    if signature.elementwise != "PassThrough":
        return f"the epilogue {signature.elementwise}, since it has no D tensors"
    if len({*signature.inputs, *signature.computes, signature.output}) > 1:
        return "several types in one convolution"
    if signature.dtype not in _TYPES:
        return f"the type {signature.dtype}"
    if signature.specialization not in _SPECIALIZATIONS:
        return f"the specialisation {signature.specialization}"
    if signature.layout == "NGCDHW_GKZYXC_NGKDHW":
        return f"the layout {signature.layout}"
    if params.get(TYPE) == WIDE and signature.dtype != "fp32":
        return f"a {TYPE} that is wider than the output"
    for name, value in params.items():
        is_direction = name.endswith("BlockTransferSrcVectorDim")
        if ("LdsExtra" in name and value > 1) or (is_direction and value == 0):
            return f"{name}={value}"
    return None


def _signature(instance: Instance) -> Fields:
    signature = instance.signature
    return {
        "spatial_dim": signature.ndim,
        "direction": "ConvDirection::FORWARD",
        "layout": f"GroupConvLayout{signature.ndim}D::{signature.layout}",
        "data_type": f"DataType::{_TYPES[signature.dtype]}",
        "elementwise_operation": "ElementwiseOperation::PASS_THROUGH",
        "device_operation": f"FwdGroupConvDeviceOperation::{instance.family.device_op}",
    }


def _algorithm(instance: Instance) -> Fields:
    signature, params = instance.signature, instance.params
    padding = f"{signature.padding}Padding" if signature.padding else "Default"
    specialization = _SPECIALIZATIONS[signature.specialization]
    tile = dict(zip("mnk", instance.tile, strict=True))
    return {
        "thread_block": {"block_size": params["BlockSize"], "tile_size": tile},
        **(_dl(params) if "KPerThread" in params else _matrix(params)),
        "fwd_specialization": f"ConvFwdSpecialization::{specialization}",
        "gemm_specialization": f"GemmSpecialization::{padding}",
    }


def _run(params: Values, first: str, names: str) -> Fields:
    """The parameters from the one that starts with `first`. The Builder keeps CK's order."""
    start = next(i for i, name in enumerate(params) if name.startswith(first))
    return dict(zip(names.split(), list(params.values())[start:], strict=False))


def _dl(params: Values) -> Fields:
    thread = "k0_per_block k1 m1_per_thread n1_per_thread k_per_thread"
    store = "src_dst_access_order src_dst_vector_dim dst_scalar_per_vector"
    return {
        "dl_thread_config": _run(params, "K0PerBlock", thread),
        "dl_thread_cluster": _run(params, "M1N1", "m1_xs n1_xs"),
        "dl_block_transfer_a": _run(params, "ABlock", _DL_COPY),
        "dl_block_transfer_b": _run(params, "BBlock", _DL_COPY),
        "dl_c_thread_transfer": _run(params, "CThread", store),
    }


def _matrix(params: Values) -> Fields:
    if "K1" in params:
        gemm = _run(params, "K1", "k1 m_per_wmma n_per_wmma m_wmma_per_wave n_wmma_per_wave")
        gemm["pipeline_version"] = f"PipelineVersion::{params['PipelineVer'].upper()}"
    else:
        gemm = _run(params, "AK1", "ak1 bk1 m_per_xdl n_per_xdl m_xdl_per_wave n_xdl_per_wave")
    fields: Fields = {"gridwise_gemm": gemm, "block_transfer": _transfers(params)}
    if "LoopSched" in params:
        fields["num_gemm_k_prefetch_stages"] = params["NumGemmKPrefetchStage"]
        fields["loop_scheduler"] = f"PipelineScheduler::{params['LoopSched'].upper()}"
    else:
        fields["block_gemm"] = {
            "pipeline_version": f"PipelineVersion::{params['BlkGemmPipelineVer'].upper()}",
            "scheduler": f"PipelineScheduler::{params['BlkGemmPipeSched'].upper()}",
        }
    if "NumGroupsToMerge" in params:
        fields["num_groups_to_merge"] = params["NumGroupsToMerge"]
    return fields


def _transfers(params: Values) -> Fields:
    fields: Fields = {}
    vectors = "src_vector_dim src_scalar_per_vector lds_dst_scalar_per_vector lds_padding"
    for x in "ab":
        copy = _run(params, f"{x.upper()}Block", f"cluster arrange access {vectors}")
        fields |= {
            f"block_transfer_{x}": dict(zip(("k0", "m_n", "k1"), copy.pop("cluster"), strict=True)),
            f"block_transfer_access_order_{x}": {"order": copy.pop("arrange")},
            f"src_access_order_{x}": {"order": copy.pop("access")},
            f"lds_transfer_{x}": copy,
        }
        copy["lds_padding"] = bool(copy["lds_padding"])
        copy["is_direct_load"] = bool(params.get("DirectLoad"))
    names = "m_per_wave_per_shuffle n_per_wave_per_shuffle cluster scalar_per_vector"
    store = _run(params, "CShuffleM", names)
    axes = ("m_block", "m_wave_per_xdl", "n_block", "n_wave_per_xdl")
    fields["thread_cluster_dims_c"] = dict(zip(axes, store.pop("cluster"), strict=True))
    return fields | {"epilogue_c": store}
