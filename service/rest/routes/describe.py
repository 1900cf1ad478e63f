"""The route that explains one instance, and writes it in any format."""

import shlex
from typing import Self

from fastapi import APIRouter, Response
from pydantic import model_validator

from cktune.codegen import read_instances
from cktune.codegen.formats import FORMATS, Selection
from cktune.hip.results import Backend
from cktune.service.answer import Answer
from cktune.service.jobs.wording import in_rest_words
from cktune.service.queries import aiter_table, stock_rows
from cktune.service.replies import AnswerReply, Description, InstanceReply, TileThreads
from cktune.service.reports.notes import answer_notes
from cktune.service.rest.routes import OR_TEXT, text_response
from cktune.service.schemas import Arch, Body, FormatName, ProblemLine
from cktune.solver import InputError, Instance, Target, find_target, read_problem
from cktune.solver.engine.checking import violations
from cktune.solver.errors import quoted, unknown


class DescribeRequest(Body):
    """An `instance` or an `answer`, as another request has returned it."""

    arch: Arch
    problem: ProblemLine | None = None
    instance: InstanceReply | None = None
    answer: AnswerReply | None = None
    format: FormatName | None = None

    @model_validator(mode="after")
    def _check_answer(self) -> Self:
        """The environment's words end up in a header's comments."""
        if self.answer and not isinstance(self.answer.problem.get("text"), str):
            raise ValueError("the answer's problem has no text")
        if self.answer and (where := self.answer.environment):
            Backend(where.backend), shlex.split(where.flags)
            if not "".join(map(str, vars(where).values())).isprintable():
                raise ValueError("the answer's environment is not printable")
        return self


def describe_routes() -> APIRouter:
    router = APIRouter()

    @router.post("/v1/describe", response_model=Description, responses=OR_TEXT)
    def describe(body: DescribeRequest) -> Description | Response:
        """What an instance needs and rests on, and which thread computes each output of its tile.
        With `format`, the instance as text."""
        selection, notes = _select(body)
        if body.format:
            return text_response(FORMATS[body.format].write(selection))
        (instance,) = selection.instances
        is_legal = not violations(instance, selection.target)
        return Description(
            needs=instance.needs if is_legal else None,
            tile=tile_threads(instance, selection.target) if is_legal else None,
            notes=list(map(in_rest_words, notes)),
        )

    return router


def tile_threads(instance: Instance, target: Target) -> TileThreads:
    """Every family numbers its threads as a sum of one term for the row and one for the column."""
    thread_at, (m, n, k) = instance.family.thread_at, instance.tile
    return TileThreads(
        rows=[thread_at(instance.params, target, i, 0) for i in range(m)],
        columns=[thread_at(instance.params, target, 0, j) for j in range(n)],
        k=k,
        wave=target.wave,
    )


def _select(body: DescribeRequest) -> tuple[Selection, list[str]]:
    answer, text = body.answer, body.answer.problem["text"] if body.answer else body.problem
    reply = answer.best if answer else body.instance
    if reply is None or (answer and body.instance):
        raise InputError("give either `instance` or `answer`")
    instance = _well_formed(reply)
    if body.format and (own := read_instances(reply.cpp)[0].own):
        name, cpp = own[0]
        raise InputError(
            f"the format {body.format} would lose {name}={quoted(cpp)}, which cktune does not "
            "know; take the type itself"
        )
    problem = None if text is None else read_problem(text)
    if problem and problem.op != instance.family.op:
        raise InputError(f"the instance is for {instance.family.op}, not {quoted(problem.op)}")
    if not (answer and answer.environment):  # it has not run
        target, basis = find_target(body.arch), "model" if answer else ""
        return Selection(
            [instance], target, problem, basis, stock=stock_rows, tables=aiter_table
        ), []
    if answer.stock:
        _well_formed(answer.stock)
    stored = Answer.from_reply(answer)
    return stored.selection(), answer_notes(stored)


def _well_formed(reply: InstanceReply) -> Instance:
    instance = reply.to_instance()
    for name in reply.params.keys() - instance.params.keys():
        raise unknown("parameter", name, instance.params)
    for complaint in instance.malformed.values():
        raise InputError(complaint)
    return instance
