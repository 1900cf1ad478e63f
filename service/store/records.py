"""Instances and measurements as JSON, for the store, for exports and for a cluster's messages.

What is read here may come from another machine and go on to a compiler, so it holds numbers and
plain names only.
"""

import hashlib
import json
import re
from dataclasses import asdict, fields
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, TypeAdapter

from cktune.codegen import cpp_type
from cktune.hip.results import Measurement, NvidiaResources, Outcome, Resources
from cktune.solver import Family, Instance, Signature
from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.signature import ALWAYS_STORED
from cktune.solver.ops import BY_DEVICE_OP

_NAME = "[A-Za-z0-9_]{0,200}"
_Name = Annotated[str, Field(pattern=f"^{_NAME}$")]


@cache
def _signatures(family: Family) -> TypeAdapter[Signature]:
    return TypeAdapter(type(family.short_form))


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class InstanceRecord(Record):
    device_op: _Name
    signature: dict[_Name, Any]
    params: dict[_Name, StrictInt | _Name | tuple[StrictInt, ...]]

    @classmethod
    def of(cls, instance: Instance) -> "InstanceRecord":
        return cls(
            device_op=instance.family.device_op,
            signature={
                field.name: value
                for field in fields(instance.signature)
                if (value := getattr(instance.signature, field.name)) != field.default
                or field.name in ALWAYS_STORED
            },
            params=dict(instance.params),
        )

    @property
    def digest(self) -> str:
        row = self.model_dump(include=set(InstanceRecord.model_fields))
        return hashlib.sha256(json.dumps(row, sort_keys=True).encode()).hexdigest()

    def to_instance(self) -> Instance:
        if self.device_op not in BY_DEVICE_OP:
            raise unknown("device op", self.device_op, BY_DEVICE_OP)
        family = BY_DEVICE_OP[self.device_op]
        if odd := self.params.keys() ^ family.by_name.keys():
            raise InputError(f"the parameters are not {self.device_op}'s: see {min(odd)}")
        signature = _signatures(family).validate_python(self.signature)
        for name, value in asdict(signature).items():
            if isinstance(value, str) and not re.fullmatch(_NAME, value):
                raise InputError(f"the signature's {name} is {quoted(value)}, which is no name")
        instance = Instance.of(family, signature, self.params)
        for message in instance.malformed.values():
            raise InputError(message)
        try:
            cpp_type(instance)
        except (LookupError, ValueError) as error:
            raise InputError(f"{self.device_op} has no such signature: {error}") from None
        return instance


class ResultRecord(Record):
    """A measurement without its instance."""

    outcome: Outcome
    message: str
    samples_ms: tuple[Annotated[float, Field(ge=0)], ...]
    resources: Resources | None
    nvidia: NvidiaResources | None
    error: Annotated[float, Field(ge=0)] | None = None

    def to_measurement(self, instance: Instance) -> Measurement:
        return Measurement(instance, **{name: getattr(self, name) for name in _RESULT})


_RESULT = tuple(ResultRecord.model_fields)


def result_json(measurement: Measurement) -> dict[str, Any]:
    resources, nvidia = measurement.resources, measurement.nvidia
    return {
        "outcome": measurement.outcome.value,
        "message": measurement.message.replace("\0", ""),  # PostgreSQL's text cannot hold it
        "samples_ms": measurement.samples_ms,
        "resources": asdict(resources) if resources else None,
        "nvidia": asdict(nvidia) if nvidia else None,
        "error": measurement.error,
    }
