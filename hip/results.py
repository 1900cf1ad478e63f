"""What becomes of an instance. A failure is a value, so that it never ends a job."""

from dataclasses import dataclass
from enum import StrEnum
from statistics import median

from cktune.solver import CktuneError, Instance, Problem


class SetupError(CktuneError):
    """This machine lacks something, whatever the instance."""


class Backend(StrEnum):
    """Where a kernel runs, the strongest evidence first."""

    ROCM = "rocm"
    EMULATOR = "emulator"  # what `rocm` turns out to be when the HIP runtime's GPU is emulated
    CUDA = "cuda"
    CPU = "cpu"

    def serves(self, asked: str | None) -> bool:
        """Whether it is the back end that a user named, if any."""
        return asked in (None, self) or (asked, self) == (Backend.ROCM, Backend.EMULATOR)

    @property
    def runs_machine_code(self) -> bool:
        return self in (Backend.ROCM, Backend.EMULATOR)

    @property
    def is_gpu(self) -> bool:
        """A GPU runs the whole problem. The others run a reduced one, and cannot time it."""
        return self in (Backend.ROCM, Backend.CUDA)


class Outcome(StrEnum):
    OK = "ok"
    WRONG = "wrong"
    UNSUPPORTED = "unsupported"  # IsSupportedArgument said no
    COMPILE_ERROR = "compile_error"
    CRASHED = "crashed"  # a throw or a failed launch included
    HUNG = "hung"


# The outcomes that count against the kernel itself.
FAULTS = (Outcome.WRONG, Outcome.CRASHED, Outcome.HUNG)


@dataclass(frozen=True)
class Failure:
    outcome: Outcome
    message: str


@dataclass(frozen=True)
class Resources:
    """What the launched kernel uses on the AMD target, from its code object."""

    vgprs: int
    sgprs: int
    lds_bytes: int
    scratch_bytes: int
    vgpr_spills: int
    sgpr_spills: int


@dataclass(frozen=True)
class NvidiaResources:
    """What the retargeted kernel uses on the NVIDIA GPU that ran it, per thread."""

    registers: int
    spill_bytes: int


@dataclass(frozen=True)
class Measurement:
    instance: Instance
    outcome: Outcome
    message: str = ""
    samples_ms: tuple[float, ...] = ()
    resources: Resources | None = None
    nvidia: NvidiaResources | None = None
    error: float | None = None  # rms, as a multiple of the unsplit kernel's

    @classmethod
    def failed(
        cls, instance: Instance, failure: Failure, on: Problem | None = None
    ) -> "Measurement":
        return cls(instance, failure.outcome, failure.message + (f" (on {on})" if on else ""))

    @property
    def ok(self) -> bool:
        return self.outcome is Outcome.OK

    @property
    def time_ms(self) -> float | None:
        return median(self.samples_ms) if self.samples_ms else None


@dataclass(frozen=True)
class Environment:
    """All that a measurement depends on, besides its instance and its problem."""

    arch: str
    backend: str
    device: str
    compute_units: int
    ck: str
    compiler: str
    flags: str
    method: str
    runtime: str = ""  # the HIP runtime's version, or the digest of the emulation in its place
