"""What a device op's `GetTypeString` prints, as ckProfiler shows it and MIOpen stores it.

A type string leaves out most parameters, and the types. So it can be that of several instances.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from cktune.solver import Family, InputError, Instance, Signature
from cktune.solver.errors import quoted
from cktune.solver.model.cpp_names import PADDINGS
from cktune.solver.model.parameter import Value
from cktune.solver.ops import BY_DEVICE_OP

_TILE = "{BlockSize}, {MPerBlock}, {NPerBlock}"
_XDL = "{MPerXDL}, {NPerXDL}, {MXdlPerWave}, {NXdlPerWave}"
_WMMA = "{K1}, {MPerWmma}, {NPerWmma}, {MRepeat}, {NRepeat}"
_A, _B = (f"{{{x}BlockTransferSrcScalarPerVector}}" for x in "AB")
_COPIES = (
    f"{_A}, {{ABlockTransferDstScalarPerVector_K1}}, {_B}, {{BBlockTransferDstScalarPerVector_K1}}"
)
_ROUND = "{CShuffleMXdlPerWavePerShuffle}, {CShuffleNXdlPerWavePerShuffle}"
_FORWARD = (
    f"{_TILE}, {{KPerBlock}}, {{specialization}}, {_XDL}, {_A}, {_B}, "
    f"{{CDEBlockTransferScalarPerVector_NPerBlock}}, {_ROUND}"
)
_WITH_K0 = f"{_TILE}, {{K0PerBlock}}, {{specialization}}, {{K1}}"
_LOOP = "LoopScheduler: {LoopSched}, PipelineVersion: {PipelineVer}"
_PIPELINE = (
    "BlkGemmPipelineScheduler: {BlkGemmPipeSched}, BlkGemmPipelineVersion: {BlkGemmPipelineVer}"
)


def _universal(tile: str, repeats: str) -> str:
    return (
        "<{padding}, {layout}> BlkSize: {BlockSize}, BlkTile: {MPerBlock}x{NPerBlock}x{KPerBlock}, "
        f"WaveTile: {tile}, WaveMap: {repeats}, VmemReadVec: {_A}x{_B}, {_PIPELINE}"
    )


_XDL_UNIVERSAL = _universal("{MPerXDL}x{NPerXDL}", "{MXdlPerWave}x{NXdlPerWave}")
_WMMA_UNIVERSAL = _universal("{MPerWmma}x{NPerWmma}", "{MRepeat}x{NRepeat}")
# By device op. A string starts with the device op's name, unless it has a name of its own here. A
# field is a parameter, or one of `_FIELDS`.
FORMATS = {
    "DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK": f"<{_WITH_K0}>",
    "DeviceGroupedConvFwdMultipleD_Wmma_CShuffle": (
        f"<{_TILE}, {{KPerBlock}}, {{specialization}}, {_WMMA}> "
        f"ABlockTransferSrcScalarPerVector: {_A}, BBlockTransferSrcScalarPerVector: {_B}"
    ),
    "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle": f"<{_FORWARD}, {{NumGroupsToMerge}}>",
    "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3": f"{{direct}}<{_FORWARD}, {_PIPELINE}>",
    "DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor": f"<{_FORWARD}>",
    "DeviceGroupedConvBwdDataMultipleD_Wmma_CShuffle": (
        f"<{_TILE}, {{step}}, {{specialization}}, {{K1}}, {_A}, {_B}>"
    ),
    "DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle_v1": (
        f"<{_TILE}, {{KPerBlock}}, {{AK1}}, {{BK1}}, {{specialization}}, {_XDL}, {_A}, {_B}, "
        f"{_ROUND}{{transposes}}>"
    ),
    "DeviceGroupedConvBwdWeight_Dl": f"<{_WITH_K0}>",
    "DeviceGroupedConvBwdWeight_Wmma_CShuffle": (
        f"<{_WITH_K0}, {_COPIES}, {{CShuffleMRepeatPerShuffle}}, {{CShuffleNRepeatPerShuffle}}, "
        "{CShuffleBlockTransferScalarPerVector_NPerBlock}>"
    ),
    "DeviceGroupedConvBwdWeight_Xdl_CShuffle": (
        f"<{_WITH_K0}, {{MXdlPerWave}}, {{NXdlPerWave}}, {_COPIES}, {_ROUND}, "
        "{CBlockTransferScalarPerVector_NWaveNPerXdl}{transposes}>"
    ),
    "DeviceGroupedConvBwdWeightTwoStage_Xdl_CShuffle": (
        f"<{_TILE}, {{KPerBlock}}, {{specialization}}, {{K1}}, {{MXdlPerWave}}, {{NXdlPerWave}}, "
        f"{_COPIES}, {_ROUND}, {{CBlockTransferScalarPerVector_NWaveNPerXdl}}, {_PIPELINE}, "
        "{NumGroupsToMerge}{transposes}>"
    ),
    "DeviceGemmDl": (
        f"<{_TILE}, {{K0PerBlock}}, {{K1}}, {{M1PerThread}}, {{N1PerThread}}, {{KPerThread}}>"
    ),
    "DeviceGemmWmma_CShuffle": (
        f"<{_TILE}, {{KPerBlock}}, {_WMMA}> NumPrefetch: {{NumPrefetch}}, {_LOOP}"
    ),
    "DeviceGemm_Wmma_CShuffleV3": _WMMA_UNIVERSAL,
    "DeviceGemm_Xdl_CShuffle": (
        f"<{{padding}}, {_TILE}, {{KPerBlock}}, {{AK1}}, {{BK1}}, {_XDL}, {_A}, {_B}, "
        f"{_ROUND}> {_LOOP}"
    ),
    "DeviceGemmMultipleD_Xdl_CShuffle": (
        f"<{_TILE}, {{KPerBlock}}, {{AK1}}, {{BK1}}, {_XDL}, {_A}, {_B}, {_ROUND}, {{padding}}> "
        + _LOOP
    ),
    "DeviceGemmMultipleD_Wmma_CShuffleV3": _WMMA_UNIVERSAL.replace("{layout}", "{layouts}"),
    "DeviceBatchedGemmMultiD_Xdl_CShuffle_V3": "DeviceBatchedGemmXdlUniversal" + _XDL_UNIVERSAL,
    **dict.fromkeys(
        (
            "DeviceGemm_Xdl_CShuffleV3",
            "DeviceGemmMultiD_Xdl_CShuffle_V3",
            "DeviceGemmMultiD_Xdl_CShuffle_V3_BPreshuffle",
            "DeviceGemmMultiD_ABScale_Xdl_CShuffle_V3",
            "DeviceGemmMultiD_BlockScale_Xdl_CShuffle_V3_BPreshuffle",
        ),
        "DeviceGemmXdlUniversal" + _XDL_UNIVERSAL,
    ),
    "DeviceBatchedGemmMultipleDGemmMultipleD_Xdl_CShuffle": (
        "<{BlockSize}, {Gemm0MPerBlock}, {Gemm0NPerBlock}, {Gemm0KPerBlock}, {A0K1}, {B0K1}, "
        "{B1K1}, {Gemm0MPerXdl}, {Gemm0NPerXdl}, {Gemm0MXdlPerWave}, {Gemm0NXdlPerWave}, "
        "{Gemm1NXdlPerWave}>"
    ),
}
# Figures that CK works out from the rest. They are passed over, and not written.
_WORKED_OUT = r"(?:,? *(?:[AB]EnableLds|BlkGemmPipelinePrefetchStages|K[pP]ack): *\w+)*"
# How MIOpen and ckProfiler add the split of K.
_SPLIT = r"(?:(?:\+|, *(?:KBatch|SplitK):? *)(?P<KBatch>[1-9]\d{0,4}))?"


def _transposes(instance: Instance) -> str:
    """The vectors of the kernels that put the channels last, which CK shortens to fit."""
    params = instance.params
    if not instance.signature.layout.startswith(("NGC", "NGK")):
        return ""
    if exact := [f", {name}: {x}" for name, x in params.items() if name.startswith("Transpose")]:
        return "".join(exact)
    cluster = next(x for name, x in params.items() if name.endswith("_NBlock_NPerBlock"))
    longest = {"Src": params["NPerBlock"] // cluster[3]}
    rows = params["MPerBlock"] // cluster[1]
    return "".join(
        f", {name.removeprefix('Max')}Aligned: {min(longest.get(named[1], rows), value)}"
        for name, value in params.items()
        if (named := re.fullmatch(r"MaxTransposeTransfer(\w+)ScalarPerVector", name))
    )


def _with_d_layouts(instance: Instance) -> str:
    """Of A, B, each D and the result."""
    own, ds = instance.signature.layout.upper(), instance.signature.arguments()["DsLayout"]
    return "".join([own[:2], *re.findall("::([RC])", ds), own[2]])


# Each with its pattern, and its text for an instance.
_FIELDS: dict[str, tuple[str, Callable[[Instance], object]]] = {
    "specialization": (
        "Default|Filter1x1(?:Stride1)?Pad0|Filter3x3|OddC",
        lambda x: x.signature.specialization,
    ),
    "padding": (
        "|".join(PADDINGS),
        lambda x: f"{x.signature.padding}Padding" if x.signature.padding else "Default",
    ),
    "layout": ("[RC]{3}", lambda x: x.signature.layout.upper()),
    "layouts": ("[RC]{3,9}", _with_d_layouts),
    "step": (r"\d{1,5}", lambda x: x.params["K0PerBlock"] * x.params["K1"]),
    "direct": ("(?:_DirectLoad)?", lambda x: "_DirectLoad" * x.params["DirectLoad"]),
    "transposes": (r"(?:, *Transpose\w+: *\d+)*", _transposes),
}


def _format(device_op: str) -> str:
    form = FORMATS[device_op]
    return form if form[0].isalpha() else device_op + form


def _field(instance: Instance, name: str) -> str:
    return str(_FIELDS[name][1](instance) if name in _FIELDS else instance.params[name])


def type_string(instance: Instance) -> str:
    """As CK prints it, but for the figures that CK works out from the rest, such as `KPack`."""
    if (device_op := instance.family.device_op) not in FORMATS:
        raise InputError(f"cktune knows no type string of {device_op}")
    return re.sub(r"{(\w+)}", lambda name: _field(instance, name[1]), _format(device_op))


@dataclass(frozen=True)
class TypeString:
    families: tuple[Family, ...]  # some device ops print the same name
    fields: tuple[tuple[str, str], ...]

    def pins(self, family: Family) -> dict[str, Value]:
        """The parameters that it states."""
        fields = dict(self.fields)
        if "step" in fields:
            fields["K0PerBlock"] = str(int(fields["step"]) // max(int(fields["K1"]), 1))
        if "direct" in fields:
            fields["DirectLoad"] = str(int(bool(fields["direct"])))
        stated = {name: text for name, text in fields.items() if name in family.by_name}
        return {name: int(text) if text.isdigit() else text for name, text in stated.items()}

    def specialized(self, signature: Signature) -> Signature:
        """With the specialisation, the padding and the layout that it states."""
        fields = dict(self.fields)
        letters = fields.get("layout", fields.get("layouts", "")).lower()
        has_no_d = len(fields.get("layouts", "")) == 3
        return replace(
            signature,
            elementwise="PassThrough" if has_no_d else signature.elementwise,
            specialization=fields.get("specialization", signature.specialization),
            padding=PADDINGS.get(fields.get("padding", ""), signature.padding),
            layout=letters[:2] + letters[-1] if letters else signature.layout,
        )

    def select(self, instances: Iterable[Instance]) -> list[Instance]:
        """CK builds each row of a table for several specialisations, and runs it with any split of
        K. So those are taken from the type string, and the rest must match."""
        fields = {name: " ".join(text.split()) for name, text in self.fields}
        split, found = fields.pop("KBatch", ""), []
        for each in (x for x in instances if x.family in self.families):
            signature = replace(self.specialized(each.signature), layout=each.signature.layout)
            each = replace(each, signature=signature)
            if all(_field(each, name) == text for name, text in fields.items()):
                found.append(each.with_params(KBatch=int(split)) if split else each)
        return list(dict.fromkeys(found))


@cache
def _pattern(device_op: str) -> re.Pattern[str]:
    def piece(match: re.Match[str]) -> str:
        if name := match[1]:
            parameter = BY_DEVICE_OP[device_op].by_name.get(name)
            value = r"[A-Za-z]\w*" if parameter and parameter.enum else "[0-9]{1,9}"
            return f"(?P<{name}>{_FIELDS[name][0] if name in _FIELDS else value})"
        return {"> ": f" *>{_WORKED_OUT},? *", ">": " *>", "<": " *< *", ", ": " *, *"}.get(
            match[0], " *"
        )

    form = re.sub(r"{(\w+)}|> |, |[<> ]", piece, _format(device_op))
    return re.compile(form + _WORKED_OUT + _SPLIT)


def find_type_strings(text: str) -> Iterator[tuple[re.Match[str], TypeString]]:
    heads = defaultdict(list)
    for device_op in FORMATS:
        heads[re.split(r"\W", _format(device_op))[0]].append(device_op)
    # A C++ type has far more arguments than a type string, and has none of its words.
    starts = re.finditer(r"\b(Device\w{1,99}?)(?:_DirectLoad)? *<(?=[\w ,:]{1,400}>)", text)
    for start in starts:
        if (ops := heads.get(start[1])) and (match := _pattern(ops[0]).match(text, start.start())):
            fields = tuple(pair for pair in match.groupdict().items() if pair[1] is not None)
            yield match, TypeString(tuple(BY_DEVICE_OP[x] for x in ops), fields)


def with_type_string(text: str, instances: Iterable[Instance]) -> list[Instance]:
    """Those of `instances` that have the type string in `text`. See `TypeString.select`."""
    for _, found in find_type_strings(text):
        return found.select(instances)
    raise InputError(f"{quoted(text)} is no type string of a device op that cktune knows")
