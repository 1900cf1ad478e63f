"""An optimized model's kernels in a file: a zip archive of JSON and native code. It holds no
weights and no Python objects."""

import zlib
from io import BytesIO
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar, cast
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, is_zipfile

import torch
from pydantic import BaseModel, ConfigDict
from torch import nn

from cktune.solver import InputError
from cktune.torch.ops import arch_of, backend_of
from cktune.torch.optimized import Replacements, replacements_of

M = TypeVar("M", bound=nn.Module)

_VERSION = 1
_MANIFEST, _CODE = "cktune.json", "code/"


class _Version(BaseModel):
    version: int


class _Manifest(_Version):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )

    replacements: Replacements


def save(model: nn.Module, path: str | PathLike[str]) -> None:
    """Writes the kernels of a model that `optimize` or `load` returned, without its weights. Only
    an earlier file of this kind is replaced."""
    replacements, code = replacements_of(model)
    file = Path(path).resolve()
    if file.exists() and not _is_replaceable(file):
        raise InputError(f"{path} exists, and holds no kernels of cktune; choose another name")
    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")
    manifest = _Manifest(version=_VERSION, replacements=replacements)
    with TemporaryDirectory(dir=file.parent) as folder:
        with ZipFile(whole := Path(folder, "kernels"), "w", ZIP_DEFLATED) as archive:
            archive.writestr(_MANIFEST, manifest.model_dump_json())
            for key, content in code.items():
                archive.writestr(_CODE + key, content)
        whole.replace(file)


def _is_replaceable(file: Path) -> bool:
    if not (file.is_file() and is_zipfile(file)):
        return file.is_file() and not file.stat().st_size
    with ZipFile(file) as archive:
        return _MANIFEST in archive.namelist()


def load(model: M, path: str | PathLike[str], *, device: torch.device | str | None = None) -> M:
    """`model` with the saved kernels, as `optimize` returned it. This needs no compiler.

    The file holds native code, which this process will run: load only a file that you would trust
    as a program. `device` defaults to that of the model's parameters.
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"`load` takes the model and then the file, not a {type(model).__name__}")
    replacements, code = _read(path)
    if device is None:
        devices = (each.device for each in chain(model.parameters(), model.buffers()))
        device = max(devices, key=lambda each: each.type != "cpu", default="cpu")
    device = torch.empty(0, device=device).device  # with its index
    saved, backend = replacements.report, backend_of(device)
    if saved.backend != backend or arch_of(device) not in (None, saved.arch):
        raise InputError(
            f"{path} has kernels for {saved.arch} on the {saved.backend} back end, and the model "
            f"is on {device} ({arch_of(device) or f'the {backend} back end'}); optimize it there"
        )
    return cast(M, replacements.applied_to(model, code, device))


def _read(path: str | PathLike[str]) -> tuple[Replacements, dict[str, bytes]]:
    content = BytesIO(Path(path).read_bytes())
    try:
        with ZipFile(content) as archive:
            manifest = archive.read(_MANIFEST)
            if _Version.model_validate_json(manifest).version > _VERSION:
                raise InputError(f"{path} was saved by a newer cktune")
            names = (name for name in archive.namelist() if name.startswith(_CODE))
            code = {name.removeprefix(_CODE): archive.read(name) for name in names}
        replacements = _Manifest.model_validate_json(manifest).replacements
        places = set(range(len(replacements.kernels)))
        if replacements.code_keys <= code.keys() and all(
            map(places.issuperset, replacements.sites.values())
        ):
            return replacements, code
    except InputError:
        raise
    except (BadZipFile, EOFError, KeyError, RuntimeError, ValueError, zlib.error):
        pass
    raise InputError(f"{path} is damaged, or was not written by cktune.torch.save")
