"""The flags that decide a kernel's machine code. Builds use them, and headers state them."""

from collections.abc import Collection, Iterable, Sequence

from cktune.solver import Target
from cktune.solver.ops import OPS

Option = tuple[str, ...]  # a flag with its argument

# clang 21 miscompiles WMMA kernels with its "true16" instructions, which it uses on gfx1100 to
# gfx1103. Later clangs use them on all of gfx11 and gfx12.
_NO_TRUE16 = ("-Xclang", "-target-feature", "-Xclang", "-real-true16")
# These choose the format that `ck::f8_t` stands for. CK's CMake sets them for the same targets.
_FP8_MACROS = {"-DCK_USE_OCP_FP8": ("gfx12", "gfx950"), "-DCK_USE_FNUZ_FP8": ("gfx90a", "gfx94")}
_ROCM_ONLY: Option = ("-mllvm", "-amdgpu-coerce-illegal-types=1")
_INLINING: tuple[Option, ...] = (
    ("-mllvm", "-amdgpu-early-inline-all=true"),
    ("-mllvm", "-amdgpu-function-calls=false"),
)
_FOR_ALL: tuple[Option, ...] = (
    ("-fno-offload-uniform-block",),
    ("-mllvm", "--lsr-drop-solution=1"),
    ("-mllvm", "-enable-post-misched=0"),
    _ROCM_ONLY,
    *_INLINING,
)


def ck_options(ops: Collection[str]) -> list[Option]:
    """What CK's own build gives a source file that holds instances of these ops."""
    own = [OPS[op].options for op in ops] or [()]
    return [*_FOR_ALL, *(option for option in own[0] if all(option in each for each in own))]


def default_flags(ops: Collection[str] = ()) -> list[str]:
    """CK's options where there is no compiler to probe: those that every clang takes."""
    return [flag for option in ck_options(ops) if option != _ROCM_ONLY for flag in option]


def user_flags(flags: Sequence[str]) -> list[str]:
    """The flags that are not CK's own options."""
    return _without(flags, [*_FOR_ALL, *(option for op in OPS.values() for option in op.options)])


def draft_flags(flags: Sequence[str]) -> list[str]:
    """Without CK's inlining options, for a build that only has to show whether it is promising."""
    return _without(flags, _INLINING)


def _without(flags: Sequence[str], options: Iterable[Option]) -> list[str]:
    rest = list(flags)
    for option in options:
        starts = (i for i in range(len(rest)) if tuple(rest[i : i + len(option)]) == option)
        if (start := next(starts, None)) is not None:
            del rest[start : start + len(option)]
    return rest


def compile_flags(target: Target, flags: Sequence[str] | None = None) -> list[str]:
    """The whole command line but for its paths. `flags` default to CK's options."""
    base = ["-x", "hip", "-std=c++20", "-O3", f"--offload-arch={target.name}"]
    base += [macro for macro, names in _FP8_MACROS.items() if target.name.startswith(names)]
    return [*base, *backend_flags(target, default_flags() if flags is None else flags)]


def backend_flags(target: Target, flags: Sequence[str]) -> list[str]:
    """The part of `compile_flags` that also applies when IR is compiled to machine code."""
    return [*_NO_TRUE16, *flags] if target.name.startswith(("gfx11", "gfx12")) else list(flags)
