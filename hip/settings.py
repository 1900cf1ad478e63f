"""Where the toolchain and the cache are. Each setting is an environment variable, `CKTUNE_*`."""

import os
from pathlib import Path

import psutil
from platformdirs import user_cache_path
from pydantic import ByteSize, Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from cktune.solver import InputError

_COMPILER_BYTES = 2 * 2**30  # a batch of the largest instances stays below this


class BuildSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CKTUNE_", env_ignore_empty=True, frozen=True)

    cache: Path = Field(default_factory=lambda: user_cache_path("cktune"))
    cache_limit: ByteSize = ByteSize(20 * 2**30)  # for the builds, as in 500MB or 50GiB
    aiter: Path | None = None
    clang: str | None = None
    ck: Path | None = None
    rocm: Path | None = None
    conda_channel: str = "conda-forge"  # or the URL of a mirror of it
    jobs: PositiveInt | None = None

    @property
    def compilers(self) -> int:
        """How many run at once: as many as both the cores and the free memory allow."""
        by_memory = psutil.virtual_memory().available // _COMPILER_BYTES
        return self.jobs or max(min(len(os.sched_getaffinity(0)), by_memory), 1)


def load_settings() -> BuildSettings:
    try:
        return BuildSettings()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"CKTUNE_{str(first['loc'][0]).upper()}: {first['msg']}") from None
