"""What the CK tree that `CKTUNE_CK` names lacks, as further rules. They are read from the tree's
headers, once for each family, and only narrow what the pinned CK's rules allow."""

import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from cktune.solver.errors import InputError
from cktune.solver.hardware.matrix_cores import WMMA_GENERATIONS
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Family
from cktune.solver.model.parameter import Parameter, Value, show
from cktune.solver.model.rules import Complaint, Kind, Rule, RuleBook, rule_set
from cktune.solver.model.signature import Signature

_TREE = "the CK in CKTUNE_CK"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")
_CHANNELS_FIRST = re.compile("NGCD?HW|GKCZ?YX")
_NO_EPILOGUE = re.compile(r"static_assert\(!isMultiABD\b")
_LAYOUTS = "ck/tensor_operation/gpu/device/tensor_layout.hpp"
_BASE = "ck/tensor_operation/gpu/device/device_base.hpp"
_PROPERTIES = "ck/host_utility/device_prop.hpp"
# What tile_gemm.hpp tests for too: by header, a template and one of its parameters.
_TILE_INTERFACE = {
    "gemm/pipeline/gemm_pipeline_problem.hpp": ("UniversalGemmPipelineProblem", "hashotloop_"),
    "epilogue/cshuffle_epilogue.hpp": ("CShuffleEpilogueProblem", "memoryoperation_"),
}
_TILE_MARK = "ck_tile/ops/gemm/pipeline/gemm_pipelines.hpp"


def tree_rules(family: Family) -> tuple[Rule, ...]:
    """There are none if the variable is not set."""
    folder = os.environ.get("CKTUNE_CK")
    return _rules_of(Path(folder).absolute(), family) if folder else ()


@cache
def _rules_of(tree: Path, family: Family) -> tuple[Rule, ...]:
    if not _code(tree, "ck/ck.hpp"):
        raise InputError(f"CKTUNE_CK is {tree}, which has no include/ck/ck.hpp")
    return tuple(_rules(tree, family))


@cache
def _code(tree: Path, header: str) -> str:
    """Without comments. Empty if the tree lacks the header."""
    file = tree / "include" / header
    return _COMMENT.sub("", file.read_text("utf-8", "replace")) if file.is_file() else ""


def _template_parameters(code: str, name: str) -> list[str]:
    """In lower case, since CK has respelled some. Empty if there is no such template."""
    if not (struct := re.search(rf">\s*struct\s+{name}\b", code)):
        return []
    listed = code[: struct.start()].rpartition("template")[2].partition("<")[2]
    while (shorter := _BRACKETS.sub("", listed)) != listed:
        listed = shorter
    declared = (re.findall(r"\w+", each.partition("=")[0]) for each in listed.split(","))
    return [words[-1].lower() for words in declared if words]


def _lacks_op(tree: Path, family: Family) -> Complaint:
    code = _code(tree, family.header)
    if family.library == "ck_tile":
        is_alike = all(
            parameter in _template_parameters(_code(tree, f"ck_tile/ops/{header}"), name)
            for header, (name, parameter) in _TILE_INTERFACE.items()
        )
        return not (is_alike and _code(tree, _TILE_MARK)) and (
            f"{_TREE} has another CK Tile than {family.device_op} is written for"
        )
    if family.definition:
        return not code and f"{_TREE} has no {family.header}"
    if not (theirs := _template_parameters(code, family.device_op)):
        return f"{_TREE} has no {family.device_op}"
    needed = [name.lower() for name in (*family.fixed, *family.tuning)]
    has_moved = any(name in theirs and theirs.index(name) != i for i, name in enumerate(needed))
    return (has_moved or len(theirs) < len(needed)) and (
        f"{family.device_op} takes other template arguments in {_TREE}"
    )


@rule_set
def _rules(rules: RuleBook, tree: Path, family: Family) -> None:
    code, lacks_op = _code(tree, family.header), _lacks_op(tree, family)
    xdl_targets = re.search(r"is_xdl_supported\(\)\s*{(.*?)}", _code(tree, _PROPERTIES), re.S)
    is_xdl = family.name.startswith("xdl") or "MPerXDL" in family.by_name

    @rules.target("your-ck", ["target"], "")
    def _(target: Target) -> Complaint:
        """The tree has the device op, and compiles it for the target."""
        if f"__{target.name}__" not in _code(tree, "ck/ck.hpp"):
            return f"{_TREE} does not know {target.name}"
        generation = target.name[:5]
        needs_wmma = is_xdl and target.matrix in WMMA_GENERATIONS
        if needs_wmma and not (xdl_targets and generation in xdl_targets[1]):
            return f"{_TREE} has no XDL kernels for {generation}"
        return lacks_op

    if lacks_op or family.library == "ck_tile":
        return
    layouts = _code(tree, _LAYOUTS) if family.definition else code

    @rules.template("your-ck-layouts", ["signature"], "")
    def _(signature: Signature) -> Complaint:
        """The tree's device op takes the layouts with channels first."""
        lacking = [
            name for name in _CHANNELS_FIRST.findall(signature.layout) if name not in layouts
        ]
        return bool(lacking) and f"in {_TREE}, this op has no layout {lacking[0]}"

    if _NO_EPILOGUE.search(code):

        @rules.template("your-ck-epilogue", ["signature"], "")
        def _(signature: Signature) -> Complaint:
            """The tree's device op takes the epilogue's tensor."""
            return signature.elementwise != "PassThrough" and (
                f"in {_TREE}, this op has no bias and no residual"
            )

    rules.include(*map(_at_default, _lacking_parameters(code, family)))
    if "GET_NXDL_PER_WAVE" not in _code(tree, _BASE):  # an older op uses NXdlPerWave as given
        advice = (rule for rule in family.rules if rule.name == "true-repeats")
        rules.include(replace(rule, name="your-ck-repeats", kind=Kind.TEMPLATE) for rule in advice)


def _lacking_parameters(code: str, family: Family) -> list[Parameter]:
    """KBatch, and the optional arguments from the first that the tree's op does not have."""
    lacking = [] if re.search("split_k|k_?batch", code, re.I) else ["KBatch"]
    if not family.definition:
        theirs = _template_parameters(code, family.device_op)
        own = theirs[len(family.fixed) + len(family.tuning) :]
        for i, name in enumerate(family.optional):
            if i >= len(own) or (name.lower() in own and own[i] != name.lower()):
                lacking += family.optional[i:]
                break
    return [family.by_name[name] for name in lacking if name in family.by_name]


@rule_set
def _at_default(rules: RuleBook, parameter: Parameter) -> None:
    @rules.template("your-ck-arguments", [parameter.name], "")
    def _(value: Value) -> Complaint:
        """An argument that the tree's device op lacks has its default, and so is left out."""
        return value != parameter.usual[0] and (
            f"{parameter.name} is {show(value)}, but in {_TREE} this op has no such argument"
        )
