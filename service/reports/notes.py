"""The sentences under a report's table, which say what its figures rest on."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from cktune.codegen.flags import user_flags
from cktune.hip.results import Backend
from cktune.service.answer import Answer
from cktune.service.tuning.report import Report

_PLACES = {
    Backend.EMULATOR: "as machine code on AMD's emulator, on a reduced shape",
    Backend.CPU: "on the CPU, on a reduced shape",
}


def answer_notes(answer: Answer) -> list[str]:
    notes = [_evidence(answer)]
    if answer.stock is None:
        notes.append(f"There is no baseline: {_why_no_stock([answer])}.")
    else:
        if answer.stock.instance == answer.best.instance:
            notes.append(f"Nothing beat {answer.stock_of}'s stock instance.")
        elif answer.speedup:
            best = f"{answer.stock_of}'s best stock instance"
            notes.append(f"{answer.speedup:.2f}x the speed of {best}.")
        notes.append(_stock_coverage([answer]))
    return [*notes, *_what_mattered(answer.importances, [answer]), *_cautions([answer])]


def report_notes(report: Report) -> list[str]:
    layers, answers = report.layers, [each.answer for each in report.layers]
    notes, owner = [_evidence(answers[0])], answers[0].stock_of
    for side, whose in (
        ("stock", f"{owner}'s best stock instance"),
        ("yours", "the instance that MIOpen chose" if report.miopen else "your best instance"),
    ):
        if speedup := report.speedup(side):
            count = sum(each.sides[side] is not None for each in layers)
            some = f"the {count} of {len(layers)} layers that have one"
            where = "each layer" if count == len(layers) else some
            notes.append(f"In total, {speedup:.2f}x the speed of {whose} for {where}.")
    if not report.has("stock"):
        notes.append(f"Nothing is compared with {owner}: {_why_no_stock(answers)}.")
    elif any(each.stock_tried < each.stock_shipped for each in answers):
        notes.append(_stock_coverage(answers))
    if unbeaten := [each.layer.label for each in layers if each.gained is False]:
        where = "any layer" if len(unbeaten) == len(layers) else "; ".join(unbeaten)
        notes.append(f"Nothing beat the baseline on {where}.")
    notes += _miopen_notes(report)
    notes += [*_what_mattered(report.importances, answers), *_cautions(answers)]
    if report.interrupted:
        notes.append("The job was interrupted; this is the best that it had found.")
    return notes


def _miopen_notes(report: Report) -> Iterator[str]:
    results = report.miopen
    if any(miopen.time_ms for _, miopen in results):
        yield (
            "MIOpen's times are its own figures, from the GPU that wrote its find-db. They were "
            "not measured here, and are in no speed-up."
        )
    if count := sum(miopen.problem != str(each.layer.problem) for each, miopen in results):
        yield f"For {count} of the layers, MIOpen's result is for another layout or no epilogue."
    if any(each.yours for each, _ in results):
        yield '"Yours" is the instance that MIOpen chose among CK\'s, built and run here.'
    if count := sum(bool(miopen.instance) and not each.yours for each, miopen in results):
        yield (
            f"For {count} of the layers, MIOpen's instance has no result here: this CK lacks its "
            "row, the row does not support the layer's layout, or its run did not succeed."
        )


def _evidence(answer: Answer) -> str:
    where = answer.environment
    if not answer.best.time_ms:
        place = _PLACES.get(Backend(where.backend), f"on {where.device}, at full size")
        return f"Verified {place}. Not timed: ranked by the cost estimate."
    if where.backend == Backend.CUDA:
        return f"Verified and timed on {where.device}. These are not AMD times."
    return f"Verified and timed on {where.device} ({where.compute_units} compute units)."


def _why_no_stock(answers: Sequence[Answer]) -> str:
    whose = "these layers" if answers[1:] else "the problem"
    if not any(each.stock_shipped for each in answers):
        return f"no stock instance supports {whose}"
    if not any(each.stock_tried for each in answers):
        return f"the stock instances that support {whose} were not tried"
    return "no stock instance was compared with the best"


def _stock_coverage(answers: Sequence[Answer]) -> str:
    tried = sum(each.stock_tried for each in answers)
    total = sum(each.stock_shipped for each in answers)
    whose = "their layers" if answers[1:] else "the problem"
    owner = answers[0].stock_of
    note = f"The stock is the best of {tried} of {owner}'s {total} instances that support {whose}"
    if tried == total or not answers[0].best.time_ms:
        return f"{note}."
    if left := sum(each.stock_open for each in answers):
        return (
            f"{note}. {left} others could still beat it, so there is no speed-up; "
            "a job with no --stock, and time enough, tries them."
        )
    return f"{note}; none of the others can plausibly win."


def _what_mattered(shares: Mapping[str, float], answers: Sequence[Answer]) -> Iterator[str]:
    if shares:
        count = sum(bool(each.importances) for each in answers)
        where = f", on {count} of {len(answers)} layers" if count < len(answers) else ""
        listed = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
        yield f"What mattered, as a share of the variance of the trials' times{where}: {listed}."


def _cautions(answers: Sequence[Answer]) -> Iterator[str]:
    """On accuracy, and on the build. The answers of one job share an environment."""
    if errors := [each.best.error for each in answers if each.best.error is not None]:
        most = "at most " if errors[1:] else ""
        yield f"The rms error is {most}{max(errors):.2f} times the unsplit kernel's."
    flags = shlex.split(answers[0].environment.flags)
    if (own := user_flags(flags)) == flags:
        yield "Built without the options of CK's own build. Tune again to get those."
    if own:
        yield f"Built with {shlex.join(own)}."
    if answers[0].is_stale:
        yield "Tuned on another CK than the one that cktune's rules describe."
    if answers[0].is_expired:
        yield "This verdict has expired: the emulation or the tolerance has changed."
