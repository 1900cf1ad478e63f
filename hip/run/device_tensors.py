"""A problem's tensors on the device. A child keeps them there for the next instance."""

from pathlib import Path

import numpy as np
import psutil

from cktune.hip.run.hip_api import Session
from cktune.hip.verify.cases import CASES, Case
from cktune.hip.verify.dtypes import POISON, Array, for_arch
from cktune.hip.verify.layout import workspace_bytes
from cktune.solver import Problem

_GUARD_BYTES = 64 * 2**10
_MOST_KEPT = 64  # problems


def resident_bytes(problem: Problem) -> int:
    """The inputs that a launch reads, a copy of each case's, the output and the workspace."""
    a, b, output = problem.tensor_bytes
    extra = output if problem.epilogue == "residual_relu" else 0
    return (a + b) * (len(CASES) + 1) + extra * len(CASES) + output + workspace_bytes(problem)


class Tensors:
    """Each lies between two poisoned guard bands."""

    def __init__(self, session: Session, problem: Problem, folder: Path) -> None:
        self._session, self.problem = session, problem
        self._arch = session.device().arch
        self._cases = {name: Case.load(problem, name, folder) for name in CASES}
        self._allocated: list[int] = []
        self._originals = {
            name: [self._upload(array) for array in case.inputs]
            for name, case in self._cases.items()
        }
        self._sizes = [array.nbytes for array in self._cases[CASES[0]].inputs]
        self._output = self._allocate(problem.tensor_bytes[2])
        a, b = map(self._allocate, self._sizes[:2])
        d = self._output if problem.epilogue == "residual_relu" else self._allocate(self._sizes[2])
        self.pointers = (a, b, d, self._output, self._allocate(workspace_bytes(problem)))
        self._seen: Array = np.empty(problem.tensor_bytes[2] + 2 * _GUARD_BYTES, np.uint8)
        self._passed: dict[tuple[str, int, bool], Array] = {}

    @classmethod
    def of(cls, session: Session, problem: Problem, folder: Path) -> "Tensors":
        """Those used longest ago make room."""
        kept: dict[Path, Tensors] = session.kept.setdefault(cls, {})
        found = kept.pop(folder, None)
        while not found and kept:
            free = min(session.device().free_bytes, psutil.virtual_memory().available)
            held = sum(resident_bytes(each.problem) for each in kept.values())
            if len(kept) < _MOST_KEPT and 2 * resident_bytes(problem) + held < free:
                break
            kept.pop(next(iter(kept))).free()
        kept[folder] = found or cls(session, problem, folder)
        return kept[folder]

    def _allocate(self, size: int) -> int:
        start = self._session.allocate(size + 2 * _GUARD_BYTES)
        self._allocated.append(start)
        self._session.fill(start, POISON, size + 2 * _GUARD_BYTES)
        return start + _GUARD_BYTES

    def _upload(self, file: Array) -> int:
        host = for_arch(file, self._arch)  # a copy, in memory that a runtime can pin
        device = self._allocate(file.nbytes)
        self._session.upload(device, host.ctypes.data, host.nbytes)
        return device

    def free(self) -> None:
        for start in self._allocated:
            self._session.free(start)

    def load(self, case: str) -> None:
        """Fresh inputs and a poisoned output. `case` may also be "zeros"."""
        self._session.fill(self._output, POISON, self.problem.tensor_bytes[2])
        self._session.fill(self.pointers[4], POISON, workspace_bytes(self.problem))
        for i, size in enumerate(self._sizes):
            if case == "zeros":
                self._session.fill(self.pointers[i], 0, size)
            else:
                self._session.copy(self.pointers[i], self._originals[case][i], size)

    def mismatch(self, case: str, split: int, truncates: bool) -> str | None:
        seen = self._seen
        self._session.download(seen.ctypes.data, self._output - _GUARD_BYTES, seen.nbytes)
        # Most instances add in the same order, and comparing bytes is much the quicker.
        key = case, split, truncates
        if key in self._passed and _same(seen, self._passed[key]):
            return None
        if (seen[:_GUARD_BYTES] != POISON).any() or (seen[-_GUARD_BYTES:] != POISON).any():
            return "the kernel wrote outside its output"
        complaint = self._cases[case].mismatch(seen[_GUARD_BYTES:-_GUARD_BYTES], split, truncates)
        if complaint is None and split == 1:
            self._passed[key] = seen.copy()
        return complaint

    def error(self, truncates: bool) -> float:
        """Of the random case's output, which `mismatch` has just read and passed."""
        return self._cases["random"].error(self._seen[_GUARD_BYTES:-_GUARD_BYTES], truncates)


def _same(one: Array, other: Array) -> bool:
    words = len(one) // 8 * 8
    return np.array_equal(one[words:], other[words:]) and np.array_equal(
        one[:words].view(np.uint64), other[:words].view(np.uint64)
    )
