"""An instance of any family is the same after each of the ways in which it travels."""

import io
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import pytest

from cktune.codegen import instance_json
from cktune.hip.results import Measurement, Outcome
from cktune.service.replies import InstanceReply
from cktune.service.store.database import Database
from cktune.service.store.records import InstanceRecord
from cktune.service.store.store import Store
from cktune.service.store.transfer import export_results, import_results
from cktune.solver import CktuneError, Space, solve
from cktune.solver.ops import FAMILIES
from cktune.solver.ops.gemm.signature import GemmSignature
from fakes import ENVIRONMENT


def space_of(family):
    for arch in ("gfx942", "gfx1201", "gfx1030"):
        with suppress(CktuneError):
            return Space(arch=arch, op=family.op, family=family.name)
    return pytest.fail("none of these targets has the family")


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: f"{family.op}-{family.name}")
def test_an_instance_survives_a_message_a_reply_the_store_and_an_export(
    family, database, store, tmp_path
):
    space = space_of(family)
    instances, where = space.sample(4, seed=1), replace(ENVIRONMENT, arch=space.target.name)
    for instance in instances:
        message = InstanceRecord.of(instance).model_dump_json()
        assert InstanceRecord.model_validate_json(message).to_instance() == instance
        reply = InstanceReply.model_validate_json(json.dumps(instance_json(instance)))
        assert reply.to_instance() == instance
        store.record(space.problem, where, Measurement(instance, Outcome.UNSUPPORTED))
    export_results(database, stream := io.StringIO())
    other = Database(str(tmp_path / "other.db"))
    import_results(other, io.StringIO(stream.getvalue()))
    found = Store(other).latest(space.problem, where).values()
    assert [each.instance for each in found] == instances != []
    other.close()


def test_a_new_field_of_a_signature_keeps_the_stored_digests():
    @dataclass(frozen=True, kw_only=True)
    class Wider(GemmSignature):
        is_sparse: bool = False

    (instance,) = solve(arch="gfx942", op="gemm", limit=1)
    usual, other = (
        InstanceRecord.of(replace(instance, signature=Wider(**asdict(instance.signature), **more)))
        for more in ({}, {"is_sparse": True})
    )
    assert InstanceRecord.of(instance).digest == usual.digest != other.digest
