"""What every report says about where its figures come from."""

import shlex
from collections.abc import Sequence

from cktune.codegen.flags import user_flags
from cktune.hip.results import Backend
from cktune.service.answer import Answer

_PLACES = {
    Backend.EMULATOR: "as machine code on AMD's emulator, on a reduced shape",
    Backend.CPU: "on the CPU, on a reduced shape",
}


def evidence_remark(answer: Answer) -> str:
    where = answer.environment
    if not answer.best.time_ms:
        place = _PLACES.get(Backend(where.backend), f"on {where.device}, at full size")
        return f"Verified {place}. Not timed: ranked by the cost estimate."
    if where.backend == Backend.CUDA:
        return f"Verified and timed on {where.device}. These are not AMD times."
    return f"Verified and timed on {where.device} ({where.compute_units} compute units)."


def stock_remark(answers: Sequence[Answer]) -> str:
    """What the stock instance was the best of, summed over the answers."""
    tried, shipped, left = (
        sum(getattr(each, f"stock_{count}") for each in answers)
        for count in ("tried", "shipped", "open")
    )
    whose = "their layers" if answers[1:] else "the problem"
    remark = f"The stock is the best of {tried} of CK's {shipped} instances that support {whose}"
    if tried == shipped or not answers[0].best.time_ms:
        return f"{remark}."
    if not left:
        return f"{remark}; none of the others can plausibly win."
    return (
        f"{remark}. {left} others could still beat it, so there is no speed-up; "
        "a job with no --stock, and time enough, tries them."
    )


def error_remarks(answers: Sequence[Answer]) -> list[str]:
    if errors := [each.best.error for each in answers if each.best.error is not None]:
        most = "at most " * (len(errors) > 1)
        return [f"The rms error is {most}{max(errors):.2f} times the unsplit kernel's."]
    return []


def build_remarks(answer: Answer) -> list[str]:
    remarks, flags = [], shlex.split(answer.environment.flags)
    if (own := user_flags(flags)) == flags:
        remarks.append("Built without the options of CK's own build. Tune again to get those.")
    if own:
        remarks.append(f"Built with {shlex.join(own)}.")
    if answer.is_stale:
        remarks.append("Tuned on another CK than the one that cktune's rules describe.")
    if answer.is_expired:
        remarks.append("This verdict has expired: the emulation or the tolerance has changed.")
    return remarks
