import dataclasses
from enum import Enum
from typing import get_args

import pytest

from selfrag.algorithm import actions, policy, reflections, steps, tokens
from selfrag.algorithm.actions import Action, CandidateKind, Generate, Quote
from selfrag.algorithm.codec import decode, decode_action, encode, encode_enum
from selfrag.algorithm.reflections import Source, binary
from selfrag.algorithm.steps import Candidate, Hit, Step
from selfrag.algorithm.tokens import Group
from selfrag.errors import InvalidInputError
from selfrag.v1 import policy_pb2, selection_pb2, trace_pb2

POOL = selection_pb2.DESCRIPTOR.pool
DEFINED = [
    kind
    for module in (actions, policy, reflections, steps, tokens)
    for kind in vars(module).values()
    if isinstance(kind, type) and kind.__module__ == module.__name__
]


@pytest.mark.parametrize("kind", [kind for kind in DEFINED if issubclass(kind, Enum)])
def test_every_enum_has_exactly_the_values_of_its_proto(kind):
    descriptor = POOL.FindEnumTypeByName(f"selfrag.v1.{kind.__name__}")
    assert {encode_enum(descriptor, member) for member in kind} == set(descriptor.values_by_number) - {0}


@pytest.mark.parametrize("kind", [kind for kind in DEFINED if dataclasses.is_dataclass(kind)])
def test_every_dataclass_field_is_in_its_proto_with_the_same_shape(kind):
    name = (
        "Action"
        if kind in get_args(Action)
        else {"Selection": "SelectResponse"}.get(kind.__name__, kind.__name__)
    )
    fields = POOL.FindMessageTypeByName(f"selfrag.v1.{name}").fields_by_name
    for member in dataclasses.fields(kind):
        field, hint = fields[member.name], str(member.type)
        assert field.is_repeated == ("tuple[" in hint or "Mapping[" in hint), member.name
        if "None" in hint:
            assert field.has_presence or field.enum_type, member.name


@pytest.mark.parametrize(("name", "kinds"), [("Policy", [policy.Policy]), ("Action", get_args(Action))])
def test_the_loop_sees_every_field_of_a_policy_and_an_action(name, kinds):
    fields = POOL.FindMessageTypeByName(f"selfrag.v1.{name}").fields_by_name
    assert set(fields) == {field.name for kind in kinds for field in dataclasses.fields(kind)}


def test_an_action_is_read_as_the_variant_that_its_tags_name():
    message = trace_pb2.Action(kind="ACTION_KIND_GENERATE", candidate_kind="CANDIDATE_KIND_QUOTE", limit=9)
    assert decode_action(message) == Quote(passage_ids=(), limit=9)
    assert encode(trace_pb2.Action, decode_action(message)) == message


@pytest.mark.parametrize("name", policy.PRESETS)
def test_a_preset_survives_the_wire(name):
    assert decode(policy.Policy, encode(policy_pb2.Policy, policy.PRESETS[name])) == policy.PRESETS[name]


@pytest.mark.parametrize("candidate", [None, Candidate("c1"), Candidate("c1", sequence=0.0, choice=0)])
def test_a_step_survives_the_wire_and_zero_stays_apart_from_absent(candidate):
    judged = (binary(Group.IS_REL, Source.CRITIC, "m@1", 0.25),)
    action = Generate(passage_ids=("b", "a"), candidate_kind=CandidateKind.JOINT)
    step = Step(action, judged, (Hit("a", judged),), candidate)
    wire = encode(trace_pb2.Step, step).SerializeToString()
    assert decode(Step, trace_pb2.Step.FromString(wire)) == step


def test_text_stays_out_of_the_loop():
    assert decode(Candidate, trace_pb2.Candidate(id="c1", text="secret", claim="secret")) == Candidate("c1")


@pytest.mark.parametrize("number", [0, 99])
def test_a_missing_or_unknown_enum_value_is_refused(number):
    with pytest.raises(InvalidInputError, match=f"kind cannot be {number}"):
        decode_action(trace_pb2.Action(kind=number))
