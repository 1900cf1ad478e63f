"""What every report says about where its figures come from."""

from cktune.hip.outcomes import Environment
from cktune.service.answer import Answer


def evidence_remark(environment: Environment) -> str:
    device = f"{environment.device} ({environment.compute_units} compute units)"
    return {
        "rocm": f"Verified and timed on {device}.",
        "cuda": f"Verified and timed on {environment.device}. These are not AMD times.",
        "cpu": "Verified on the CPU, on a reduced shape. Not timed: ranked by the cost estimate.",
    }[environment.backend]


def build_remarks(answer: Answer) -> list[str]:
    remarks = []
    if answer.environment.flags:
        remarks.append(f"Built with {answer.environment.flags}.")
    if answer.is_stale:
        remarks.append("Tuned on another CK than the one that cktune's rules describe.")
    return remarks
