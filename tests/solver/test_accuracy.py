"""How far K is split, and for which product."""

import pytest

from cktune.solver import InputError, Space, find_target
from cktune.solver.hardware.targets import PRODUCTS, TARGETS

GRADIENT = "conv-bwd-weight {} N=32 C=128 K=128 input=28x28 filter=3 pad=1".format
TILE = {"MPerBlock": 64, "NPerBlock": 64}


def deepest(dtype="bf16", pins=TILE, **options):
    found = Space(GRADIENT(dtype), arch="gfx942", family="xdl", pins=pins, **options).sample(40, 1)
    return max(instance.split for instance in found)


def test_k_is_split_only_as_far_as_the_error_allows():
    assert (deepest(max_error=1), deepest(), deepest(max_error=3.1)) == (1, 4, 16)
    assert deepest("fp32") > 4


def test_a_pinned_split_asks_for_its_error_unless_a_limit_is_given():
    assert deepest(pins=TILE | {"KBatch": 32}) == 32
    assert deepest(pins=TILE | {"KBatch": [2, 32]}, max_error=2) == 2
    with pytest.raises(InputError, match=r"KBatch=32 has about 4\.2 times"):
        deepest(pins=TILE | {"KBatch": 32}, max_error=2)


@pytest.mark.parametrize("limit", [0.5, -1, float("nan"), float("inf")])
def test_a_limit_that_means_nothing_is_refused(limit):
    with pytest.raises(InputError, match="from 1 to 1000"):
        deepest(max_error=limit)


@pytest.mark.parametrize(
    ("name", "arch", "units", "gb_s"),
    [
        ("AMD Instinct MI308X", "gfx942", 80, 5300),
        ("AMD Instinct MI325X VF", "gfx942", 304, 6000),
        ("AMD Radeon AI PRO R9700", "gfx1201", 64, 640),
        ("AMD Radeon 8050S Graphics", "gfx1151", 32, 256),
        ("Radeon VII", "gfx906", 60, 1024),
        ("gfx90a:xnack-", "gfx90a", 104, 1638),
    ],
)
def test_a_product_has_its_own_figures(name, arch, units, gb_s):
    target = find_target(name)
    assert (target.name, target.chip.compute_units, target.chip.memory_gb_s) == (arch, units, gb_s)


def test_every_name_finds_itself():
    assert all(find_target(name) == target for name, target in (TARGETS | PRODUCTS).items())
