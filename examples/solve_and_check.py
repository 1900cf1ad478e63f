"""Find an instance with NPerBlock=64, break it, and let `check` say what is wrong."""

from cktune.codegen import instance_line
from cktune.solver import check, solve

PROBLEM = "conv-fwd fp16 C=64 K=64 input=544x960 filter=3x3 pad=1"

best = solve(PROBLEM, arch="gfx1030", pins={"NPerBlock": 64})[0]
print(instance_line(best))

verdict = check(best.with_params(NPerBlock=32), arch="gfx1030", problem=PROBLEM)
for violation in verdict.violations:
    print(f"{violation.rule}: {violation.message}")
if verdict.nearest:
    print(instance_line(verdict.nearest))
