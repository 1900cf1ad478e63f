"""An instance of CK Tile's GEMM, as Tile Engine names and configures it."""

import json

from cktune.solver import InputError, Instance
from cktune.solver.readers.tools.tile_config import BLOCKS, EVIDENCE, TILE_KEYS, TRAIT_KEYS


def tile_config(instance: Instance, evidence: str = "model") -> str:
    """In the newest layout, which leaves the type, the layout and split-K to the command line."""
    if not instance.params.keys() >= set(TILE_KEYS):
        raise InputError(
            f"a Tile Engine config cannot express {instance.family.device_op}; use --family tile"
        )
    config: dict[str, object] = {
        section: {key: {"values": [value]} for key, value in _values(instance, keys).items()}
        for section, keys in (("tile_config", TILE_KEYS), ("trait_config", TRAIT_KEYS))
    }
    config |= _values(instance, (BLOCKS,)) | {EVIDENCE: evidence}
    return json.dumps(config, indent=2) + "\n"


def kernel_name(instance: Instance) -> str:
    traits, tile = (_values(instance, keys).values() for keys in (TRAIT_KEYS, TILE_KEYS))
    lengths = ("x".join(map(str, list(tile)[start : start + 3])) for start in (0, 3, 6))
    words = ("gemm", instance.signature.dtype, instance.signature.layout, *traits, *lengths)
    return "_".join(map(str, words))


def _values(instance: Instance, keys: tuple[str, ...]) -> dict[str, object]:
    params, known = instance.params, instance.family.by_name
    return {key: bool(params[key]) if known[key].is_flag else params[key] for key in keys}
