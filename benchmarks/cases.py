"""Random instances for `agreement.py`. Each depends only on its seed, its family and the rules."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from math import prod

from cktune.solver import ConflictError, Family, InputError, Instance, Space, Target, read_problem
from cktune.solver.engine.checking import violations
from cktune.solver.model.parameter import Value
from cktune.solver.model.rules import Kind
from cktune.solver.model.signature import PADDINGS
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, CHANNELS_LAST, GROUPS_FIRST, layout_name
from cktune.solver.ops.gemm.problem import SCALES

Case = tuple[Target, Instance]
_TYPES = ("fp16", "fp16", "bf16", "fp32", "int8")
_MOST_MISSES = 300
_TILE_TYPES = ("fp16", "bf16", "fp8")
# With `mixed`, these take the place of a problem's type. `{b}` is the op's name for B's type.
_SCALED_MIXES = ("bf8", "fp8 b=bf8", "bf8 b=fp8", "fp8", "fp8 compute=fp16")
_MIXES = (
    *("fp8", "fp8 out=bf16", "fp8 out=fp32", "fp8 out=fp8", "bf8", "bf8 out=fp8", "bf8 out=bf8"),
    *("fp8 {b}=bf8", "bf8 {b}=fp8 out=fp16", "fp16 {b}=fp8", "fp8 {b}=fp16", "fp16 {b}=bf8"),
    *("fp16 {b}=int8", "bf16 {b}=int8", "bf16 weight=fp32", "fp16 compute=fp32 out=fp32"),
    *("fp16 compute=fp8", "fp16 compute=bf8", "fp16 compute=bf8_fp8", "fp8 compute=fp16"),
)
_BIASES = ("bias", "bias", "bias_relu", "bias_gelu", "residual_relu")


def _gemm(rng: random.Random, family: Family, dtype: str) -> str:
    """One that the family is meant for."""
    while True:
        m, n = (rng.choice([1, 133, 200, 768, 3840, 3840]) for _ in "MN")
        k, layout = rng.choice([133, 3000, 6144, 6144]), rng.choice(["rr", "rc", "cr", "cc"])
        text = f"gemm {dtype} M={m} N={n} K={k} layout={layout}r"
        if family.is_meant_for(read_problem(text)):
            return text
        scale, preshuffle = rng.choice(SCALES), rng.choice([0, 1])
        if preshuffle or scale != "none":
            dtype = "fp8" if scale == "block" else rng.choice(["fp8", "fp8", "int8"])
            kind = f"{dtype} scale={scale} out={rng.choice(['fp16', 'bf16'])}"
            epilogue = rng.choice(["none", "bias"]) if scale == "rowwise" else "none"
        else:
            kind, epilogue = rng.choice(_TYPES), rng.choice(["none", *_BIASES])
        if preshuffle or (scale != "none" and rng.random() < 0.7):
            n, k, layout = (n, k, "rc") if not preshuffle else (3840, 6144, "rc")
        text = (
            f"gemm {kind} M={m} N={n} K={k} layout={layout}r preshuffle={preshuffle} "
            f"batch={rng.choice([1, 1, 16])} epilogue={epilogue}"
        )
        if family.is_meant_for(read_problem(text)):
            return text


def random_problem(rng: random.Random, family: Family) -> str:
    op, dtype = family.op, rng.choice(_TILE_TYPES if family.name == "tile" else _TYPES)
    if op == "gemm":
        return _gemm(rng, family, dtype)
    if op == "gemm-gemm":
        m, n, k, o = (rng.choice([3, 134, 200, 768, 768, 768]) for _ in "MNKO")
        return f"{op} fp16 M={m} N={n} K={k} O={o} batch=6 layout={rng.choice(['rcrr', 'rccr'])}"
    ndim = rng.choice([1, 2, 2, 2, 3])
    layout = rng.choice([CHANNELS_LAST, CHANNELS_LAST, GROUPS_FIRST, CHANNELS_FIRST])
    channels = f"C={rng.choice([3, 12, 192, 192, 192])} K={rng.choice([3, 48, 192, 192])}"
    return (
        f"{op} {dtype} N=8 {'G=96 C=1 K=1' if rng.random() < 0.15 else channels} "
        f"input={'x'.join(['32'] * ndim)} layout={layout_name(layout, ndim)} "
        f"{rng.choice(['filter=1', 'filter=3 pad=1', 'filter=3 pad=1'])} "
        f"stride={rng.choice([1, 1, 2])} "
        f"epilogue={rng.choice(['none', 'none', 'bias', 'bias_relu', 'residual_relu'])}"
    )


def _with_mixed_types(rng: random.Random, text: str, family: Family, target: Target) -> str | None:
    """With 8-bit floats or several types, if the family takes any such on the target."""
    op, _, rest = text.split(" ", 2)
    mixes = _SCALED_MIXES if "scale=" in rest and "scale=none" not in rest else _MIXES
    rest = rest if mixes is _SCALED_MIXES else re.sub(r"\bout=\w+ ", "", rest)
    for mix in rng.sample(mixes, len(mixes)):
        with suppress(InputError):  # the op has no such field
            problem = read_problem(f"{op} {mix.format(b='b' if op == 'gemm' else 'weight')} {rest}")
            if _allows(family, target=target, signature=family.signature(problem)):
                return str(problem)
    return None


def proposals(
    seed: str, family: Family, targets: list[Target], small: bool = False, mixed: bool = False
) -> Iterator[Case]:
    """What `solve` would propose for a random problem and target. Small ones compile quickly."""
    misses = 0
    for number in count():
        if (misses := misses + 1) > _MOST_MISSES:  # none of the targets has this family
            return
        rng = random.Random(f"{seed} {family.device_op} {number}")
        problem, target = random_problem(rng, family), rng.choice(targets)
        pins = {f"{axis}PerBlock": rng.choice([16, 32, 32, 48, 64, 96]) for axis in "MN"}
        if small and family.name == "dl":
            pins = {
                "K0PerBlock": rng.choice([2, 3, 4, 6]),
                "BlockSize": rng.choice([8, 12, 16, 48]),
            }
        if family.name == "tile":
            pins = dict(zip(("tile_m", "tile_n"), pins.values(), strict=True))
        if family.op == "gemm-gemm":
            pins = {f"Gemm0{name}": length for name, length in pins.items()}
            pins["Gemm1NPerBlock"] = rng.choice([16, 32, 48, 64])
        if not _allows(family, target=target):
            continue
        if mixed and not (problem := _with_mixed_types(rng, problem, family, target) or ""):
            continue
        try:
            space = Space(problem, arch=target, family=family.name, pins=pins if small else None)
        except ConflictError:
            continue
        misses = 0
        yield target, space.sample(1, rng.getrandbits(32))[0]


def _allows(family: Family, **facts: object) -> bool:
    """By the rules that read nothing but these facts."""
    own = (x for x in family.rules if x.kind is not Kind.ADVICE and facts.keys() >= set(x.over))
    return not any(rule.complaint(facts) for rule in own)


def _mutate(rng: random.Random, instance: Instance) -> Instance:
    def scaled(number: int) -> int:
        return rng.choice([1, 2, 3, 4, number * 2, max(number // 2, 1), max(number * 3 // 2, 1)])

    if rng.random() < 0.02 and instance.family.name != "tile":
        return replace(
            instance,
            signature=replace(instance.signature, padding=rng.choice([*PADDINGS.values()])),
        )
    parameter = rng.choice(instance.family.parameters)
    old = instance.params[parameter.name]
    new: Value
    if parameter.is_choice:
        new = rng.choice(parameter.usual)
    elif parameter.is_index:
        new = rng.choice([0, 1, 2, max(old - 1, 0)])
    elif isinstance(old, int):
        new = scaled(old)
    elif parameter.is_order:
        new = tuple(rng.sample(old, len(old)))
    else:
        place = rng.randrange(len(old))
        new = (*old[:place], scaled(old[place]), *old[place + 1 :])
    return instance.with_params(**{parameter.name: new})


def is_modest(instance: Instance, outputs: int = 96) -> bool:
    """No thread has so much to do that the kernel takes minutes to compile."""
    (m, n, k), params = instance.tile, instance.params
    clusters = [prod(v) for name, v in params.items() if "ClusterLengths" in name]
    threads = min(clusters) if clusters else 32 * params["warp_m"] * params["warp_n"]
    return max(m, n) * k <= 64 * threads and m * n <= outputs * threads and instance.split <= 8


def mutants(
    seed: str, family: Family, targets: list[Target], mixed: bool = False
) -> Iterator[Case]:
    """A random walk among legal instances. Every other one then steps over one rule: the one that
    the fewest have broken so far."""
    broken: Counter[str] = Counter()
    starts = proposals(f"{seed} small", family, targets, True, mixed)
    for number, (target, instance) in enumerate(starts):
        rng, outside = random.Random(f"{seed} {family.device_op} mutant {number}"), {}
        for _ in range(1500):
            mutant = instance
            for _ in range(rng.choice([1, 1, 2, 3])):
                mutant = _mutate(rng, mutant)
            if is_modest(mutant):
                faults = violations(mutant, target)
                if not faults:
                    instance = mutant
                elif len(faults) == 1:
                    outside[faults[0].rule] = mutant
        if number % 2 and outside:
            rule = min(rng.sample(sorted(outside), len(outside)), key=broken.__getitem__)
            broken[rule] += 1
            instance = outside[rule]
        yield target, instance
