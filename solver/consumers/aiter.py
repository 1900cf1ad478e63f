"""AITER's GEMMs on CK. Each of its modules wraps one device op, and has a table of instances.

A wrapper fixes what a table's line leaves out. The generator builds each line with no padding and
with MNKPadding, and takes the second wherever a length ends in a partial tile.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cktune.solver.errors import InputError
from cktune.solver.hardware.matrix_cores import GENERATIONS
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix.shuffle import TYPE, WIDE
from cktune.solver.model.aliases import Alias, with_aliases
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Lengths, Value, Values, show
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import (
    FACTS,
    Complaint,
    Derived,
    Kind,
    Rule,
    RuleBook,
    Rules,
    always,
    derived,
    rule_set,
)
from cktune.solver.model.wrapper import Wrapper
from cktune.solver.ops.gemm import (
    batched,
    block_scale,
    block_scale_preshuffle,
    preshuffle,
    shared,
    xdl_v3_multi_d,
)
from cktune.solver.ops.gemm.d_tensors import VECTORS, usual_vectors
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.ops.gemm.signature import GemmSignature

A_CLUSTER = "ABlockTransferThreadClusterLengths_AK0_M_AK1"
B_CLUSTER = "BBlockTransferThreadClusterLengths_BK0_N_BK1"
_BYTES = ("int8", "fp8")


@dataclass(frozen=True, eq=False, kw_only=True)
class Module(Wrapper):
    name: str  # of its folder in csrc
    prefix: str  # of its kernels' names
    kind: str  # of the problems that it runs
    dtypes: tuple[str, ...]  # it builds each line for all of these
    scale: str
    # The parameters that a line leaves out. Each follows from the line's and the earlier ones.
    implied: dict[str, Derived]
    # Of its GEMMs, only `gemm_a8w8` takes a bias, or passes a tuned splitK on to CK.
    takes_bias_and_split: bool

    def lacks(self, signature: GemmSignature) -> str:
        """Why the module has no instances of this signature, or nothing."""
        outputs = ("bf16",) if self.scale == "none" else ("bf16", "fp16")
        epilogues = ("PassThrough", "Add")[: 1 + self.takes_bias_and_split]
        needs = {
            f"{' or '.join(self.dtypes)} inputs": signature.dtype in self.dtypes,
            "one type for A, B and the product": len({*signature.inputs, *signature.computes}) == 1,
            f"scale={self.scale}": signature.scale == self.scale,
            "layout=rcr": signature.layout == "rcr",
            f"out={' or '.join(outputs)}": signature.output in outputs,
            f"no epilogue{' but a bias' * len(epilogues[1:])}": signature.elementwise in epilogues,
        }
        missing = [need for need, is_met in needs.items() if not is_met]
        return f"{self.name} needs {' and '.join(missing)}" if missing else ""


def _implied(a_k1: Derived | None, b_k1: Derived | None) -> dict[str, Derived]:
    found = {TYPE: always(WIDE)}
    for x, side, k1 in (("A", "M", a_k1), ("B", "N", b_k1)):
        whole_k1 = derived(f"{x}K1")(lambda length: length)
        found |= {f"{x}K1": k1} if k1 else {}
        found |= {
            f"{x}BlockTransferThreadClusterArrangeOrder": always((1, 0, 2)),
            f"{x}BlockTransferSrcAccessOrder": always((1, 0, 2)),
            f"{x}BlockTransferSrcVectorDim": always(2),
            f"{x}BlockTransferSrcScalarPerVector": whole_k1,
            f"{x}BlockTransferDstScalarPerVector_{x}K1": whole_k1,
            f"{x}BlockLdsExtra{side}": always(0),
        }
    return found


def _by_cluster(cluster: str) -> Derived:
    return derived("KPerBlock", cluster)(lambda step, lengths: step // lengths[0])


@rule_set
def _line_rules(rules: RuleBook, implied: dict[str, Derived], source: str) -> None:
    for name, value in implied.items():

        @rules.template("aiter-wrapper", [name, value], source)
        def _(own: Value, fixed: Value, name: str = name) -> Complaint:
            """AITER's wrappers fix the orders at S<1,0,2>, the vectors' dimension at 2, their
            lengths at K1, the padding of LDS at 0, and the shuffle's type at the accumulator's.
            Where a line has no K1, the wrapper works K1 out from KPerBlock and the cluster, or
            takes 16 for an 8-bit B."""
            return own != fixed and f"AITER's wrapper makes {name} {show(fixed)}, not {show(own)}"

    @rules.template("aiter-vectors", [VECTORS.name, "signature"], source)
    def _(vectors: Lengths, signature: GemmSignature) -> Complaint:
        """Each D's vector is 1 or the store's length, as in AITER's tables."""
        usual = usual_vectors(vectors[0], signature)
        return vectors[: len(usual)] != usual and f"{VECTORS.name} must begin as {show(usual)}"


@rule_set
def _split_rules(rules: RuleBook, can_split: bool, source: str) -> None:
    @rules.template("aiter-split", ["KBatch"], source)
    def _(split: int) -> Complaint:
        """AITER splits K only in ck_gemm_a8w8, and there by a power of two."""
        is_possible = split & (split - 1) == 0 if can_split else split == 1
        return not is_possible and f"{source} cannot run KBatch={split}"


@rule_set
def _unpadded_rules(rules: RuleBook, source: str) -> None:
    @rules.problem("aiter-unpadded", ["KPerBlock", "problem"], source)
    def _(step: int, problem: Gemm) -> Complaint:
        """This module of AITER never takes its padded instance, so K is a whole number of steps."""
        return problem.K % step != 0 and f"K={problem.K} is no multiple of KPerBlock={step}"


def _other_type_rules(family: Family) -> Rules:
    """The family's rules for the other 8-bit type, which gets the same line."""

    @derived("signature", "target")
    def other(signature: GemmSignature, target: Target) -> GemmSignature | None:
        dtype = _BYTES[signature.dtype == _BYTES[0]]
        exists = dtype in GENERATIONS.get(target.matrix, {})
        return signature.with_types(dtype, dtype, signature.output) if exists else None

    def renamed(rule: Rule) -> Rule:
        def complain(*values: Any) -> Complaint:
            """AITER builds each line of this module for both int8 and fp8."""
            complaint = rule.complain(*values)
            return complaint and f"for the other of int8 and fp8, {complaint}"

        return replace(rule, name="aiter-both-types", complain=complain)

    return [
        renamed(rule)
        for rule in with_aliases(family, {"signature": Alias(None, other)}).rules
        if rule.kind in (Kind.TEMPLATE, Kind.TARGET)
        if "signature" in rule.over and set(rule.over) - FACTS
    ]


def _fitted(pads: bool, instance: Instance, problem: Problem) -> Instance:
    signature, values = problem.signature, instance.params
    assert isinstance(signature, GemmSignature)
    step: Values = {**values, "KPerBlock": values["KPerBlock"] * instance.split}
    padding = "MNK" if pads and shared.least_padding(step, problem) else ""
    vectors = {VECTORS.name: usual_vectors(values[VECTORS.name][0], signature)}
    return Instance.of(instance.family, replace(signature, padding=padding), {**values, **vectors})


def _module(
    name: str,
    prefix: str,
    family: Family,
    kind: str,
    scale: str,
    dtypes: tuple[str, ...] = ("fp8",),
    k1: tuple[Derived | None, Derived | None] = (None, None),
    pads: bool = True,
) -> Module:
    implied, is_a8w8 = _implied(*k1), dtypes == _BYTES
    rules = RuleBook(
        _line_rules(implied, name),
        _split_rules(is_a8w8, name) if "KBatch" in family.by_name else (),
        () if pads else _unpadded_rules(name),
        _other_type_rules(family) if is_a8w8 else (),
    )
    return Module(
        consumer="AITER",
        family=family,
        rules=tuple(rules),
        waived=frozenset(["forced-padding"]),
        fitted=partial(_fitted, pads),
        name=name,
        prefix=prefix,
        kind=kind,
        dtypes=dtypes,
        scale=scale,
        implied=implied,
        takes_bias_and_split=is_a8w8,
    )


_BYTE_K1 = _by_cluster(A_CLUSTER), always(16)
MODULES = (
    _module(
        "ck_gemm_a8w8_blockscale",
        prefix="a8w8_blockscale",
        family=block_scale.FAMILY,
        kind="block",
        scale="block",
    ),
    _module(
        "ck_gemm_a8w8_blockscale_bpreshuffle",
        prefix="a8w8_blockscale_bpreshuffle",
        family=block_scale_preshuffle.FAMILY,
        kind="preshuffled block",
        scale="block",
    ),
    _module(
        "ck_gemm_a8w8_bpreshuffle",
        prefix="a8w8_bpreshuffle",
        family=preshuffle.FAMILY,
        kind="preshuffled",
        scale="rowwise",
    ),
    _module(
        "ck_gemm_a8w8",
        prefix="a8w8_rowwise",
        family=xdl_v3_multi_d.FAMILY,
        kind="rowwise",
        scale="rowwise",
        dtypes=_BYTES,
        k1=_BYTE_K1,
    ),
    _module(
        "ck_batched_gemm_a8w8",
        prefix="a8w8_batched_rowwise",
        family=batched.FAMILY,
        kind="batched",
        scale="rowwise",
        dtypes=("int8",),
        k1=_BYTE_K1,
    ),
    _module(
        "ck_batched_gemm_bf16",
        prefix="bf16_batched",
        family=batched.FAMILY,
        kind="batched",
        scale="none",
        dtypes=("bf16",),
        k1=(_by_cluster(A_CLUSTER), _by_cluster(B_CLUSTER)),
        pads=False,
    ),
)


def module_for(problem: Problem) -> Module:
    """Raises `InputError`, with the reason, if no module runs the problem."""
    modules = [x for x in MODULES if isinstance(problem, Gemm) and x.kind == problem.kind]
    module = _first_fitting(modules, problem.signature)
    assert isinstance(problem, Gemm)
    if problem.strides != Gemm.packed_strides(problem.layout, *problem.gemm):
        raise InputError("AITER's tables are for matrices with no gaps; leave out the strides")
    return module


def module_of(instance: Instance) -> Module:
    modules = [each for each in MODULES if each.family is instance.family]
    return _first_fitting(modules, instance.signature)


def _first_fitting(modules: list[Module], signature: object) -> Module:
    reasons = {x: x.lacks(signature) for x in modules if isinstance(signature, GemmSignature)}
    if module := next((each for each, reason in reasons.items() if not reason), None):
        return module
    why = "; ".join(reasons.values()) or (
        "its modules on CK are for 8-bit GEMMs with scale=rowwise or scale=block, and for batches "
        "of bf16 GEMMs"
    )
    raise InputError(f"AITER does not run this problem on CK: {why}")
