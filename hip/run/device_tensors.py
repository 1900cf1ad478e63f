"""A problem's tensors on the device. A child keeps them there for the next instance."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from cktune.hip.run.hip_api import Session
from cktune.hip.verify.cases import CASES, Case
from cktune.hip.verify.dtypes import POISON, for_arch
from cktune.solver import Problem
from cktune.solver.model.tensor import Tensor
from cktune.solver.ops.reference import CHUNK, Array

_GUARD_BYTES = 64 * 2**10
_MOST_KEPT = 64  # problems


def resident_bytes(problem: Problem) -> int:
    """The inputs that a launch reads, a copy of each case's, the output and the workspace."""
    *inputs, output = problem.tensors
    copies = sum(tensor.bytes * (len(CASES) + (not tensor.is_in_place)) for tensor in inputs)
    return copies + output.bytes + problem.workspace_bytes


class Tensors:
    """Each tensor lies between two poisoned guard bands."""

    def __init__(self, session: Session, problem: Problem, folder: Path) -> None:
        self._session, self.problem = session, problem
        self._arch = session.device().arch
        self._cases = {name: Case.load(problem, name, folder, self._arch) for name in CASES}
        self._allocated: list[int] = []
        *inputs, output = problem.tensors
        self._originals = {
            name: list(map(self._upload, inputs, case.inputs)) for name, case in self._cases.items()
        }
        self._output = self._allocate(output.bytes)
        self.pointers = {
            **{t.name: self._output if t.is_in_place else self._allocate(t.bytes) for t in inputs},
            output.name: self._output,
            "workspace": self._allocate(problem.workspace_bytes),
        }
        self._seen: Array = np.empty(problem.tensor_bytes[2] + 2 * _GUARD_BYTES, np.uint8)
        self._passed: dict[tuple[str, int, bool], tuple[Array, float]] = {}

    @classmethod
    def of(cls, session: Session, problem: Problem, folder: Path) -> "Tensors":
        """The problems that were used longest ago make room."""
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

    def _upload(self, tensor: Tensor, file: Array) -> int:
        host = for_arch(file, tensor.dtype, self._arch)  # in memory that a runtime can pin
        device = self._allocate(file.nbytes)
        self._session.upload(device, host.ctypes.data, host.nbytes)
        return device

    def free(self) -> None:
        for start in self._allocated:
            self._session.free(start)

    def load(self, case: str) -> None:
        """Fresh inputs and a poisoned output. `case` may also be "zeros"."""
        self._session.fill(self._output, POISON, self.problem.tensor_bytes[2])
        self._session.fill(self.pointers["workspace"], POISON, self.problem.workspace_bytes)
        for i, tensor in enumerate(self.problem.tensors[:-1]):
            if case == "zeros":
                self._session.fill(self.pointers[tensor.name], 0, tensor.bytes)
            else:
                self._session.copy(
                    self.pointers[tensor.name], self._originals[case][i], tensor.bytes
                )

    def judge(self, case: str, split: int, truncates: bool) -> str | float:
        """What is wrong with the output, or else its error. See `Case`."""
        seen, key = self._seen, (case, split, truncates)
        self._session.download(seen.ctypes.data, self._output - _GUARD_BYTES, seen.nbytes)
        # Most instances add in the same order, and comparing bytes is much the quicker.
        if key in self._passed and _same(seen, self._passed[key][0]):
            return self._passed[key][1]
        if (seen[:_GUARD_BYTES] != POISON).any() or (seen[-_GUARD_BYTES:] != POISON).any():
            return "the kernel wrote outside its output"
        output = seen[_GUARD_BYTES:-_GUARD_BYTES]
        if complaint := self._cases[case].mismatch(output, split, truncates):
            return complaint
        error = self._cases[case].error(output, truncates) if case == "random" else 0
        if split == 1:
            self._passed[key] = seen.copy(), error
        return error


def _same(one: Array, other: Array) -> bool:
    def is_same_from(start: int) -> bool:
        return np.array_equal(one[start : start + CHUNK], other[start : start + CHUNK])

    with ThreadPoolExecutor(8) as pool:
        return all(pool.map(is_same_from, range(0, len(one), CHUNK)))
