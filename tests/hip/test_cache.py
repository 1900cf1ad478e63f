"""The build cache."""

import os
import subprocess
import sys

import pytest

from cktune.hip.cache import Cache
from cktune.solver import InputError


def test_a_damaged_entry_is_made_again(tmp_path):
    cache, made = Cache(tmp_path), []

    def make(folder):
        made.append((folder / "file").write_text("whole"))

    folder = cache.get("key", make)
    assert cache.get("key", make) == folder and len(made) == 1
    (folder / "file").write_text("wh")
    assert (cache.get("key", make) / "file").read_text() == "whole"


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Uses entries of 1 MB in a cache with room for three, and returns those that are left."""
    monkeypatch.setenv("CKTUNE_CACHE_LIMIT", "3.5MB")

    def job(keys):
        for entry in (tmp_path / "builds").glob("*"):  # as if a minute had passed
            os.utime(entry, (then := entry.stat().st_mtime - 60, then))
        cache = Cache(tmp_path)
        folders = [cache.get(x, lambda new: (new / "f").write_bytes(bytes(10**6))) for x in keys]
        assert all((each / "f").exists() for each in folders)
        cache.close()
        return "".join(sorted(each.name for each in (tmp_path / "builds").iterdir()))

    return job


def test_the_least_recently_used_entry_goes_first(job, tmp_path):
    assert list(map(job, "abcadbe")) == ["a", "ab", "abc", "abc", "acd", "abd", "bde"]
    (tmp_path / "builds.size").write_text("damaged")
    assert job("f") == "bef"
    assert len(job("uvwxyz")) == 3  # a job keeps all that it uses until it ends


def test_what_a_running_job_has_used_stays_until_that_job_is_dead(job, tmp_path):
    job("ab")
    code = "import pathlib, sys; from cktune.hip.cache import Cache; "
    code += "cache = Cache(pathlib.Path(sys.argv[1])); print(cache.find('a'), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as other:
        other.stdout.readline()
        (lease,) = (tmp_path / "leases").iterdir()
        os.utime(lease, (then := lease.stat().st_mtime - 60, then))  # it shares the job's minute
        assert job("cdef") == "acdef"
        other.kill()
    assert job("def") == "def" and not list((tmp_path / "leases").iterdir())


def test_a_limit_that_is_no_size_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CKTUNE_CACHE_LIMIT", "plenty")
    with pytest.raises(InputError, match="CKTUNE_CACHE_LIMIT"):
        Cache(tmp_path)
