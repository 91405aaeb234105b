"""An answer that a caller sends back stays as closed as it was, and is erased with its document."""

import httpx2
import pytest
import sqlalchemy as sa

from selfrag import NotFoundError
from selfrag.v1.events_pb2 import Target
from selfrag.v1.question_pb2 import Turn
from tests.gateway.identity.callers import create, holder, store
from tests.support.scripted import Line

SECRET, QUESTION, UNRELATED = "zanzibar", "What is the word?", "Where is the canteen?"
ANSWER = f"The word of the board is {SECRET}."


@pytest.fixture
def key(deployment, root):
    store(root, deployment.script, "closed.md", SECRET, allowed_groups=["hr", "legal"])
    deployment.script.docs[0].lines = [Line(ANSWER)]
    return create(root, "ask", end_user="ana", groups=["hr", "staff"]).secret


@pytest.fixture
def ana(root, key):
    """She was given the answer. The document is then deleted, so that no later search finds it."""
    client = root.with_token(key)
    assert list(client.stream_answer(QUESTION))[-1].answer.text == ANSWER
    root.delete("closed.md")
    return client


def history(question, answer):
    return [Turn(role="user", text=question), Turn(role="assistant", text=answer)]


def can_read(root, request_id, *groups):
    try:
        return bool(holder(root, "review", groups=groups).audit.get_request(request_id))
    except NotFoundError:
        return False


def erase(root):
    root.audit.erase(Target(document_id="closed.md"))
    return "".join(root.audit.export())


def test_a_chat_that_resends_a_restricted_answer_does_not_open_it(deployment, root, key):
    def chat(*messages):
        body, headers = {"model": "default", "messages": messages}, {"authorization": f"Bearer {key}"}
        reply = httpx2.post(f"{deployment.url}/v1/chat/completions", json=body, headers=headers, timeout=60)
        return reply.raise_for_status().json()["choices"][0]["message"]

    first = {"role": "user", "content": QUESTION}
    answer = chat(first)
    root.delete("closed.md")
    chat(first, answer, {"role": "user", "content": UNRELATED})
    assert SECRET in answer["content"]
    assert SECRET not in "".join(holder(root, "review").audit.export())
    assert SECRET not in erase(root)


@pytest.mark.parametrize(
    "resend",
    [
        lambda ana: ana.answer(UNRELATED, history=history(QUESTION, f"I think {SECRET}, roughly.")),
        lambda ana: ana.answer(UNRELATED, history=[Turn(role="assistant", text=ANSWER)]),
        lambda ana: ana.answer(f"Write a title for this chat.\nASSISTANT: **{ANSWER}** [1]"),
        lambda ana: ana.answer(UNRELATED, instructions=f'Remember "{ANSWER}"'),
        lambda ana: ana.answer(UNRELATED, choices=[ANSWER, "Upstairs"]),
        lambda ana: ana.verify("It is a place.", [f"The word is {SECRET}."]),
        lambda ana: ana.verify(ANSWER),
        lambda ana: ana.search(ANSWER),
    ],
    ids=["reworded", "cut", "question", "instructions", "choice", "evidence", "claim", "query"],
)
def test_a_resent_answer_is_recognised_even_without_the_groups_that_opened_it(root, ana, resend):
    resend(ana.scoped(groups=["staff"]))
    assert SECRET not in "".join(holder(root, "review", groups=["staff"]).audit.export())
    assert SECRET not in erase(root)


def test_history_and_evidence_that_are_not_recognised_need_all_of_the_callers_groups(root, ana):
    summary = f"We spoke about {SECRET}."
    for sent in (
        ana.answer(UNRELATED, history=history("Hello", summary)),
        ana.verify("We spoke.", [summary]),
    ):
        readers = [(), ("staff",), ("hr",), ("hr", "staff")]
        assert [can_read(root, sent.request_id, *groups) for groups in readers] == [False, False, False, True]


def test_erasure_follows_a_chat_whose_first_turn_has_been_cut_off(deployment, root, ana):
    deployment.script.retrieve, deployment.script.unaided = 0, Line(f"Near {SECRET}.")
    try:
        second = ana.answer(UNRELATED, history=history(QUESTION, ANSWER))
    finally:
        deployment.script.retrieve, deployment.script.unaided = 0.9, Line("From memory.")
    assert SECRET in second.text
    ana.answer("And the gym?", history=history(UNRELATED, second.text))
    assert SECRET not in erase(root)


def test_asking_the_same_again_inherits_nothing(root, ana):
    again = ana.answer(QUESTION).request_id
    erase(root)
    assert can_read(root, again) and not root.audit.get_request(again).summary.erased


def test_a_right_guess_at_another_users_answer_changes_nothing_that_the_guesser_sees(root, ana):
    guesser = holder(root, "ask", "review")
    guess = guesser.answer(UNRELATED, history=history(QUESTION, ANSWER)).request_id
    assert guesser.audit.get_request(guess).summary.question == UNRELATED


def test_erasure_leaves_no_fingerprint(deployment, root, ana):
    engine = sa.create_engine(f"sqlite:///{deployment.folder / 'audit.db'}", poolclass=sa.NullPool)

    def count():
        with engine.connect() as connection:
            query = sa.text("SELECT count(*) FROM audit_fingerprints WHERE tenant = :tenant")
            return connection.scalar(query, {"tenant": root.scope.tenant})

    assert count()
    erase(root)
    assert not count()
