"""Printing an answer, for `tune` and `best`."""

import shlex

from cktune.codegen import instance_line
from cktune.hip.results import Measurement
from cktune.service.answer import Answer
from cktune.service.cli.formats import Format, print_instances
from cktune.service.cli.output import print_json, print_table
from cktune.service.reports.notes import answer_notes
from cktune.solver import find_target


def print_answer(answer: Answer, form: Format, as_json: bool) -> None:
    environment, best = answer.environment, answer.best.instance
    if as_json:
        print_json(answer.to_json())
    elif form is not Format.TABLE:
        target, flags = find_target(environment.arch), shlex.split(environment.flags)
        print_instances(form, [best], target, answer.problem, answer.basis, flags)
    else:
        print(f"{answer.problem}, for {environment.arch}\n")
        rows = {"best": answer.best, "stock": answer.stock}
        cells = [{"": name} | _cells(answer, each) for name, each in rows.items() if each]
        head = list(dict.fromkeys(name for row in cells for name in row))
        print_table(head, ([row.get(name, "") for name in head] for row in cells))
        print("", *answer_notes(answer), "", instance_line(best), sep="\n")


def _cells(answer: Answer, measurement: Measurement) -> dict[str, object]:
    instance = measurement.instance
    cells: dict[str, object] = {"family": instance.family.name}
    cells |= {name: instance.params[name] for name in instance.family.tile}
    if measurement.time_ms:
        cells |= {
            "ms": f"{measurement.time_ms:.4g}",
            "TFLOP/s": f"{answer.tflops(measurement):.3g}",
        }
    if used := measurement.resources:
        cells |= {"VGPRs": used.vgprs, "spilled": used.vgpr_spills, "LDS": used.lds_bytes}
    if nvidia := measurement.nvidia:
        cells |= {"NVIDIA registers": nvidia.registers, "bytes spilled": nvidia.spill_bytes}
    return cells
