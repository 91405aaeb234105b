import json

import grpc
import pytest

from selfrag.errors import InvalidInputError, UnavailableError
from selfrag.finetune.training.annotation import Options, annotate
from selfrag.v1.reflection_pb2 import GROUP_IS_REL, GROUP_IS_SUP, GROUP_IS_USE
from tests.support import scripted
from tests.support.scripted import Doc, Line

FEE, CARD, OFF_TOPIC = "A transfer costs 5 euros.", "A card costs 8 euros.", "Branches open at nine."
ALWAYS = Options(irrelevant=1, unsupported=1)


@pytest.fixture
def run(client, script, tmp_path, monkeypatch):
    """Annotate pairs, with the scripted critics' judgments keyed by the passage's text."""
    script.docs = [Doc("off", text=OFF_TOPIC, relevance=0.001), Doc("card", text=CARD), Doc("fee", text=FEE)]
    script.docs[2].lines = [Line("5 euros", useful=0.8), Line("It costs 5 euros."), Line("So it is cheap.")]
    script.docs[1].lines = [Line("A card is 8 euros."), Line("Cards cost about 10.", support=0.3)]
    monkeypatch.setattr(script, "doc", lambda passage: next(d for d in script.docs if d.text == passage.text))

    def line(text):
        # A sentence is supported only by the passage that lists it.
        passages = script.calls[-1][1].passages
        return next(
            (
                scripted_line
                for p in passages
                for scripted_line in script.doc(p).lines
                if scripted_line.text == text
            ),
            None,
        )

    monkeypatch.setattr(script, "line", line)

    def annotated(*answers, options=ALWAYS):
        pairs = [{"id": at, "question": "Fee?", "answers": golds} for at, golds in enumerate(answers)]
        (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
        annotate(client, tmp_path / "pairs.jsonl", tmp_path / "out.jsonl", options)
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    return annotated


def read(paragraph):
    return f"[Retrieval]<paragraph>{paragraph}</paragraph>"


def test_an_answer_gets_the_passage_that_supports_it_and_two_honest_negatives(run, tmp_path):
    good, wrong, irrelevant = run(["5 euros"], ["a month"])[:3]
    assert good["output"] == f"{read(FEE)}[Relevant]5 euros[Fully supported][Utility:4]"
    assert wrong["output"] == f"{read(FEE)}[Relevant]15 euros[No support / Contradictory][Utility:1]"
    assert [wrong["output"][start:end] for start, end in wrong["masked"]] == ["15 euros"]
    assert irrelevant["output"] == f"{read(OFF_TOPIC)}[Irrelevant][Utility:1]"
    card = json.loads((tmp_path / "out.card.json").read_text())
    assert (card["labelled_by"], card["critics"]) == ("model", [scripted.MODEL])


def test_another_answer_from_the_same_passage_is_the_first_choice_of_a_wrong_one(run):
    assert "[Relevant]A transfer[No support" in run(["5 euros"], ["a month"], ["A transfer"])[1]["output"]


def test_a_long_answer_continues_then_searches_again(run):
    [row] = run(["It costs 5 euros. So it is cheap. Cards cost about 10."], options=Options(3, 0, 0))
    assert row["output"].startswith(
        f"{read(FEE)}[Relevant]It costs 5 euros.[Fully supported]"
        "[Continue to Use Evidence]So it is cheap.[Fully supported]"
        f"{read(CARD)}[Relevant]Cards cost about 10.[Partially supported][Utility:"
    )


def test_an_answer_that_nothing_supports_is_never_taught(run):
    [row] = run(["a month"])
    assert row["masked"] and row["output"].endswith("[No support / Contradictory][Utility:1]")


def test_an_unanswerable_question_teaches_abstention_and_a_task_teaches_no_retrieval(run, script):
    script.docs, script.retrieve = script.docs[:1], 0.1
    assert [row["output"] for row in run([], ["Hello!"])] == [
        f"{read(OFF_TOPIC)}[Irrelevant][Utility:1]",
        "[No Retrieval]Hello![Utility:5]",
    ]


def test_a_stopped_run_carries_on_from_its_last_whole_pair(run, script, tmp_path):
    answers = (["5 euros"], [], ["A card is 8 euros."])
    whole = run(*answers)

    async def fail(request, context):
        if "card" in request.queries[0]:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "down")

    script.before["Search"] = fail
    with pytest.raises(UnavailableError):
        run(*answers)
    with (tmp_path / "out.jsonl.partial").open("a") as journal:
        journal.write('{"rows": [{"cut')
    script.before.clear()
    with pytest.raises(InvalidInputError, match="other questions or options"):
        run(*answers, options=Options(seed=1))
    script.calls.clear()
    assert run(*answers) == whole
    assert [asked.queries[0] for name, asked in script.calls if name == "Search"][1:] == [
        f"Fee? {answers[2][0]}"
    ]


def test_a_judgment_is_on_the_record_and_a_bad_one_is_refused(run, client):
    judged = client.judge(GROUP_IS_REL, "Fee?", [OFF_TOPIC, FEE])
    assert [reflection.probabilities["[Relevant]"] for reflection in judged.reflections] == pytest.approx(
        [0.001, 0.9]
    )
    assert client.audit.get_request(judged.request_id).summary.method == "Judge"
    for group, evidence, message in [(GROUP_IS_SUP, [FEE], "Verify"), (GROUP_IS_REL, [], "need evidence")]:
        with pytest.raises(InvalidInputError, match=message):
            client.judge(group, "Fee?", evidence)
    with pytest.raises(InvalidInputError, match="the text is empty"):
        client.judge(GROUP_IS_USE, "Fee?", [FEE])
