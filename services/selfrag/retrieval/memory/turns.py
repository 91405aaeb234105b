"""Builds stored turns, and the history and summary of a conversation. There is no I/O here."""

import hashlib
from collections.abc import Iterable, Sequence

from selfrag.retrieval.entities import new_key
from selfrag.v1 import memory_pb2 as memory
from selfrag.v1.conversations_pb2 import ConversationTurn
from selfrag.v1.gateway_pb2 import AnswerResponse, Segment
from selfrag.v1.memory_pb2 import Memory
from selfrag.v1.passage_pb2 import Citation
from selfrag.v1.question_pb2 import Turn
from selfrag.v1.recall_pb2 import RememberRequest, StoredMemory, StoredTurn
from selfrag.v1.trace_pb2 import OUTCOME_ABSTAINED, OUTCOME_SUPPORTED, OUTCOME_UNSUPPORTED

SUMMARY_CHARACTERS = 1_000


def new_turn(request: RememberRequest, statement: str) -> StoredTurn:
    """The turn with its memories. Their vectors and its sources' versions are yet to be filled in."""
    answer = request.answer
    turn = ConversationTurn(request_id=request.request_id, text=request.text, outcome=answer.outcome)
    turn.time.GetCurrentTime()
    stored = StoredTurn(turn=turn, standalone_question=answer.standalone_question or request.text)
    if statement:
        _add_memory(stored, memory.MEMORY_KIND_STATEMENT, statement)
    if answer.outcome == OUTCOME_ABSTAINED:
        _add_memory(stored, memory.MEMORY_KIND_GAP, stored.standalone_question)
    stored.turn.answer = answer.text
    stored.turn.citations.extend(_citations(answer.segments))
    parts = {memory.MEMORY_KIND_ANSWER: answer.segments, memory.MEMORY_KIND_RATIONALE: answer.rationale}
    for kind, segments in parts.items():
        if verified := [
            segment for segment in segments if segment.outcome == OUTCOME_SUPPORTED and segment.citations
        ]:
            text = " ".join([stored.standalone_question, *(segment.text for segment in verified)])
            _add_memory(stored, kind, text, verified)
    uncited = not stored.turn.citations or any(
        segment.outcome == OUTCOME_UNSUPPORTED for segment in answer.segments
    )
    if answer.segments and uncited and _read_documents(answer):
        withhold(stored)  # Without citations, its freshness and its readers cannot be checked later.
    elif answer.HasField("reviewed"):
        withhold(stored)  # A copy here would outlive the review's withdrawal or erasure.
    return stored


def cited(answer: AnswerResponse) -> list[Citation]:
    return _citations([*answer.segments, *answer.rationale])


def statements_used(answer: AnswerResponse) -> list[str]:
    """The requests whose words the answer may repeat."""
    return [
        recalled.request_id for recalled in answer.memories if recalled.kind == memory.MEMORY_KIND_STATEMENT
    ]


def withhold(stored: StoredTurn) -> None:
    """Remove the answer and the memories that cite documents, keeping only what the user said."""
    stored.turn.withheld = True
    stored.turn.ClearField("answer")
    stored.turn.ClearField("citations")
    stored.ClearField("sources")
    for at in reversed(range(len(stored.memories))):
        if stored.memories[at].passage_ids:
            del stored.memories[at]


def memories(turns: Sequence[StoredTurn]) -> list[StoredMemory]:
    """Return the memories, oldest first, without the gaps whose question was answered later."""
    answered: set[str] = set()
    found: list[StoredMemory] = []
    for stored in reversed(turns):
        question = folded(stored.standalone_question)
        excluded_kind = memory.MEMORY_KIND_GAP if question in answered else None
        found += [entry for entry in reversed(stored.memories) if entry.memory.kind != excluded_kind]
        if any(entry.memory.kind == memory.MEMORY_KIND_ANSWER for entry in stored.memories):
            answered.add(question)
    return found[::-1]


def summarised(turns: Sequence[StoredTurn], window: int) -> list[StoredMemory]:
    """The latest verified answers that have left the window and fit in a summary, oldest first.

    A summary is put together whenever it is read, so it expires and is erased with its parts.
    """
    room, parts = SUMMARY_CHARACTERS, {}
    for entry in reversed(memories(turns[:-window])):
        text = entry.memory.text
        if entry.memory.kind == memory.MEMORY_KIND_ANSWER and text not in parts and len(text) <= room:
            parts[text] = entry
            room -= len(text) + 1
    return list(parts.values())[::-1]


def summary(parts: Sequence[StoredMemory]) -> Memory:
    return Memory(
        id=hashlib.blake2b("".join(part.memory.id for part in parts).encode(), digest_size=16).hexdigest(),
        kind=memory.MEMORY_KIND_SUMMARY,
        text="\n".join(part.memory.text for part in parts),
        time=parts[-1].memory.time,
        support=min(part.memory.support for part in parts),
    )


def history(turns: Sequence[StoredTurn], window: int) -> list[Turn]:
    messages = []
    if parts := summarised(turns, window):
        messages.append(Turn(role="assistant", text=f"Earlier questions and answers:\n{summary(parts).text}"))
    for stored in turns[-window:]:
        messages.append(Turn(role="user", text=stored.turn.text))
        if stored.turn.answer:
            messages.append(Turn(role="assistant", text=stored.turn.answer))
    return messages


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _add_memory(
    stored: StoredTurn, kind: "memory.MemoryKind.ValueType", text: str, segments: Sequence[Segment] = ()
) -> None:
    added = Memory(
        id=new_key(),
        kind=kind,
        text=text,
        time=stored.turn.time,
        support=min((segment.support for segment in segments), default=0),
        request_id=stored.turn.request_id,
    )
    stored.memories.add(memory=added, passage_ids=dict.fromkeys(c.passage_id for c in _citations(segments)))


def _citations(segments: Iterable[Segment]) -> list[Citation]:
    found = {(c.passage_id, c.start, c.end): c for segment in segments for c in segment.citations}
    return list(found.values())


def _read_documents(answer: AnswerResponse) -> bool:
    return (answer.retrieved or answer.continued) and not statements_used(answer)
