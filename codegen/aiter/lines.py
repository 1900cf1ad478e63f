"""A line of one of AITER's tables, and the kernel's name that AITER makes of it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cktune.solver import InputError, Instance
from cktune.solver.consumers.aiter import A_CLUSTER, B_CLUSTER, MODULES, Module
from cktune.solver.errors import quoted
from cktune.solver.model.parameter import Value, Values, numbers_in
from cktune.solver.model.rules import evaluate
from cktune.solver.ops.gemm.d_tensors import VECTORS, usual_vectors
from cktune.solver.ops.gemm.signature import GemmSignature

_SCALES = ("ScaleBlockM", "ScaleBlockN", "ScaleBlockK")
_TILE = ("MPerBlock", "NPerBlock", "KPerBlock")
_K1, _XDL, _REPEATS = ("AK1", "BK1"), ("MPerXDL", "NPerXDL"), ("MXdlPerWave", "NXdlPerWave")
_ROUNDS = ("CShuffleMXdlPerWavePerShuffle", "CShuffleNXdlPerWavePerShuffle")
_STORE = ("CShuffleBlockTransferClusterLengths_MBlock_MPerBlock_NBlock_NPerBlock", VECTORS.name)
_SCHEDULER, _VERSION = "BlkGemmPipeSched", "BlkGemmPipelineVer"
_NAME = re.compile(r"([a-z0-9_]+?)((?:_[0-9]{1,5}(?:x[0-9]{1,5})*)+)_(int..wave)_(v[0-9])")


def _has_k1(module: Module) -> bool:
    return "AK1" not in module.implied


def fields(module: Module) -> tuple[str, ...]:
    """The parameters of a line, in its order."""
    scales, has_k1 = _SCALES * (module.scale == "block"), _has_k1(module)
    shuffle = (*_ROUNDS, *_STORE) if has_k1 else (*_STORE, *_ROUNDS)
    tile = ("BlockSize", *scales, *_TILE, *_K1 * has_k1, *_XDL, *_REPEATS)
    return *tile, A_CLUSTER, B_CLUSTER, *shuffle, _SCHEDULER, _VERSION


def _name_parts(module: Module, with_repeats: bool) -> list[tuple[str, ...]]:
    parts = [_SCALES * (module.scale == "block"), ("BlockSize", *_TILE), _K1 * _has_k1(module)]
    parts += [_XDL, _REPEATS * with_repeats, *((x,) for x in (A_CLUSTER, B_CLUSTER, *_STORE))]
    return [*filter(None, parts), _ROUNDS]


def signature_of(module: Module) -> GemmSignature:
    """What the module's tuner times."""
    is_shuffled = "preshuffled" in module.kind
    signature = GemmSignature(scale=module.scale, preshuffle=is_shuffled)
    return signature.with_types(module.dtypes[0], module.dtypes[0], "bf16")


@dataclass(frozen=True)
class Line:
    module: Module
    values: tuple[Value, ...]  # of `fields`

    @classmethod
    def of(cls, module: Module, params: Values) -> "Line":
        return cls(module, tuple(params[name] for name in fields(module)))

    @classmethod
    def from_arguments(cls, module: Module, arguments: Sequence[Any]) -> "Line":
        """Raises `ValueError` for arguments that could be no line of the module."""
        *others, version = (tuple(x) if isinstance(x, list) else x for x in arguments)
        line = cls(module, (*others, f"v{version}"))
        for name, value in line.params.items():
            if complaint := module.family.by_name[name].malformed(value):
                raise ValueError(complaint)
        return line

    @property
    def params(self) -> dict[str, Any]:
        return dict(zip(fields(self.module), self.values, strict=True))

    def with_vectors(self, vectors: tuple[int, ...]) -> "Line":
        return Line.of(self.module, self.params | {VECTORS.name: vectors})

    def usual(self) -> "Line":
        """With one vector for the output and each D. The generator adds the bias's."""
        store = self.params[VECTORS.name][0]
        return self.with_vectors(usual_vectors(store, signature_of(self.module)))

    @property
    def kernel(self) -> object:
        """Equal for lines that differ only in what CK ignores."""
        return Line.of(self.module, self.usual().params | {_REPEATS[1]: 1})

    def instance(self, split: int = 1) -> Instance:
        params = self.params | {"KBatch": split}
        for name, value in self.module.implied.items():
            params[name] = evaluate(value, params)
        return Instance.of(self.module.family, signature_of(self.module), params)

    def name(self, with_repeats: bool) -> str:
        params = self.params
        parts = (
            "x".join(str(number) for name in part for number in numbers_in(params[name]))
            for part in _name_parts(self.module, with_repeats)
        )
        return "_".join([self.module.prefix, *parts, params[_SCHEDULER].lower(), params[_VERSION]])

    @property
    def arguments(self) -> str:
        """As Python."""
        *others, version = self.values
        return json.dumps([*others, int(str(version)[1:])])[1:-1]


def lines_named(name: str) -> list[Line]:
    """Some names leave out how the waves share the tile. Such a name gives a line for each way."""
    found = _NAME.fullmatch(name.lower())
    module = next((each for each in MODULES if found and each.prefix == found[1]), None)
    try:
        if not (found and module):
            raise ValueError
        numbers = [tuple(map(int, part.split("x"))) for part in found[2].split("_")[1:]]
        parts = _name_parts(module, len(numbers) == len(_name_parts(module, True)))
        params: dict[str, Any] = {_SCHEDULER: found[3].capitalize(), _VERSION: found[4][1:]}
        for part, own in zip(parts, numbers, strict=True):
            params.update(zip(part, own if part[1:] else [own], strict=True))
        ways = [params] if _REPEATS in parts else _with_each_repeats(params)
        return [Line.from_arguments(module, [x[name] for name in fields(module)]) for x in ways]
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{quoted(name)} is no name of one of AITER's kernels on CK") from None


def _with_each_repeats(params: dict[str, Any]) -> list[dict[str, Any]]:
    m, n = (params[f"{x}PerBlock"] // params[f"{x}PerXDL"] for x in "MN")
    waves = max(params["BlockSize"] // 64, 1)
    ways = ((rows, waves // rows) for rows in range(1, waves + 1) if waves % rows == 0)
    repeats = [(m // rows, n // columns) for rows, columns in ways if m % rows == n % columns == 0]
    if not repeats:
        raise ValueError
    return [params | dict(zip(_REPEATS, each, strict=True)) for each in repeats]
