"""An optimized model: what it is made of, which is also what is saved, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import nn

from cktune.hip.results import Backend
from cktune.hip.run.recording import Launch
from cktune.service.reports.table import table
from cktune.solver import InputError
from cktune.torch.calls import Form
from cktune.torch.copying import install_sites, plain_copy
from cktune.torch.ops import CPU_DRIVER, Kernel, load_kernel
from cktune.torch.sites import Site
from cktune.torch.tracing import Arguments


@dataclass(frozen=True)
class Row:
    """One shape of one layer. `reason` says why it was not replaced. The times are of one call.
    With `copies`, an operand is first copied to a packed tensor."""

    layer: str
    problem: str
    calls: int
    replaced: bool
    reason: str = ""
    instance: str = ""
    ours_us: float | None = None
    pytorch_us: float | None = None
    copies: bool = False


@dataclass(frozen=True)
class Report:
    """`device` is where the kernels were checked, and timed if they were."""

    rows: tuple[Row, ...]
    arch: str
    backend: Backend
    device: str

    def __str__(self) -> str:
        if not self.rows:
            return "The model ran no convolution, Linear layer or matmul."
        replaced = sum(row.calls for row in self.rows if row.replaced)
        caveat = "" if self.backend is Backend.ROCM else ", which is no AMD GPU"
        return (
            f"{table(map(self._cells, self.rows))}\n"
            f"{replaced} of {sum(row.calls for row in self.rows)} calls run CK's kernels for "
            f"{self.arch}, on {self.device}{caveat}."
        )

    def _cells(self, row: Row) -> dict[str, object]:
        cells: dict[str, object] = {"layer": row.layer, "problem": row.problem, "calls": row.calls}
        if any(each.ours_us for each in self.rows):
            times = {"CK us": row.ours_us, "PyTorch us": row.pytorch_us}
            cells |= {name: f"{us:.1f}" if us else "-" for name, us in times.items()}
        yes = "yes, after a copy" if row.copies else "yes"
        return cells | {"replaced": yes if row.replaced else f"no: {row.reason}"}


@dataclass(frozen=True)
class Replacements:
    """`sites` gives each site's kernels, by their places in `kernels`."""

    report: Report
    traced: dict[str, Arguments] = field(default_factory=dict)
    kernels: tuple[Kernel, ...] = ()
    sites: dict[str, list[int]] = field(default_factory=dict)

    @property
    def code_keys(self) -> set[str]:
        keys = {x.code for kernel in self.kernels for x in kernel.steps if isinstance(x, Launch)}
        return keys | {CPU_DRIVER} if keys and self.report.backend is Backend.CPU else keys

    def applied_to(
        self,
        model: nn.Module,
        code: Mapping[str, bytes],
        device: torch.device,
        *,
        own_buffers: bool = False,
    ) -> nn.Module:
        names = [load_kernel(each, code, self.report.arch, device) for each in self.kernels]
        missing = dict.fromkeys(self.sites)

        def make_site(name: str, function: str, act: str, layer: nn.Module | None) -> Site | None:
            site = Site(function, act)
            site.kernels = [(self.kernels[i].call, names[i]) for i in self.sites.get(name, ())]
            if not site.kernels or site.kernels[0][0].function != function:
                return None
            if layer is not None:
                _check_weight(name, layer, [call.weight for call, _ in site.kernels])
            site.device = device
            missing.pop(name, None)
            return site

        optimized = plain_copy(model, own_buffers=own_buffers)
        install_sites(optimized, self.traced, make_site)
        if missing:
            raise InputError(
                f"the kernels are for another model: this one has no {next(iter(missing))}"
            )
        vars(optimized)["_cktune_replacements"] = self, {key: code[key] for key in self.code_keys}
        return optimized


def _check_weight(name: str, layer: nn.Module, tuned: list[Form]) -> None:
    """Otherwise the layer would never run its kernel. Autocast may yet narrow an fp32 weight."""
    if not isinstance(weight := layer._parameters.get("weight"), torch.Tensor):
        return  # it is computed for each call
    own = Form.of(weight)
    for each in tuned:
        is_alike = each.shape == own.shape and each.has_strides(own.strides)
        if is_alike and own.dtype in (each.dtype, "fp32") and weight.is_floating_point():
            return
    raise InputError(
        f"{name} was tuned for a weight of {tuned[0]}, not of {own}; "
        "give the model the type and the memory format that it was optimized in"
    )


def replacements_of(model: nn.Module) -> tuple[Replacements, dict[str, bytes]]:
    if not (found := getattr(model, "_cktune_replacements", None)):
        raise InputError("give a model that `optimize` or `load` returned")
    return found[0], found[1]


def report(model: nn.Module) -> Report:
    """What was replaced in an optimized model, and why the rest was not. Print it for a table."""
    return replacements_of(model)[0].report
