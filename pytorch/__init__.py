"""`cktune.torch`: from a PyTorch model to one whose layers run tuned CK kernels.

The folder is not named `torch`, which would hide PyTorch from a program run in the checkout.
"""

from importlib.util import find_spec

if not find_spec("torch"):
    raise ModuleNotFoundError("cktune.torch needs PyTorch; install it for your GPU", name="torch")

from cktune.torch.capturing import capture
from cktune.torch.optimized import Report, Row, report
from cktune.torch.optimizing import optimize
from cktune.torch.saving import load, save

__all__ = ["Report", "Row", "capture", "load", "optimize", "report", "save"]
