import json

import pytest
from lxml import etree, html

from selfrag.algorithm.policy import Policy
from selfrag.algorithm.policy_overrides import parse_policy, policy_fields, resolve_policy
from selfrag.evaluation import calibration, comparison, report
from selfrag.evaluation.answers import EvaluationClient, Recording, answer_text, grade
from selfrag.evaluation.question_files import LabelledQuestion, read_questions
from selfrag.evaluation.thresholds import candidate_policies
from selfrag.runtime.settings import load_settings
from selfrag.v1 import policy_pb2
from selfrag.v1.scope_pb2 import PURPOSE_EVALUATION
from tests.conftest import EXAMPLES
from tests.frontends.cli.process import failure, lines, selfrag
from tests.support.scripted import Doc, Line

HOSTILE = "<script>alert(1)</script> & {{ 7 * 7 }}"
SURE, UNSURE = Line("5 euros", useful=0.96), Line("9 euros", useful=0.65)


def respond(script, line_for):
    """Have each question lead to its own line."""
    script.docs = [Doc("fees", [SURE]), Doc("cards", relevance=0)]

    async def switch(request, _context):
        script.docs[0].lines = [line_for(request.question.text)]

    script.before["Generate"] = switch


def questions(count):
    return [LabelledQuestion(str(at), f"Fee {at}?", ("5 euros",)) for at in range(count)]


def calibrate(client, pairs, max_wrong):
    def connect():
        return EvaluationClient(client, policy_pb2.Policy(), {}, pairs[0])

    return calibration.calibrate(connect, pairs, calibration.Target(max_wrong, 0.95), seed=0)


def test_eval_scores_both_systems_and_writes_a_page_and_a_plot(script, client, gateway_address, tmp_path):
    replies = {"Right?": SURE, HOSTILE: Line(HOSTILE, useful=0.65)}
    respond(script, lambda question: replies.get(question, Line("5 euros", support=0)))
    (tmp_path / "q.jsonl").write_text(
        lines(
            {"question": "Right?", "answer": "5 euros", "gold_ids": ["fees", "cards"]},
            {"question": HOSTILE, "answer": "5 euros", "gold_ids": ["cards"]},
            {"question": "Missed?", "answer": "5 euros"},
            {"question": "Unanswerable?", "answers": []},
        )
    )
    script.joint = Line("9 euros")  # Plain RAG reads both passages.
    outputs = ("--report", tmp_path / "r.html", "--plot", tmp_path / "p.svg", "--title", HOSTILE)
    done = selfrag("eval", tmp_path / "q.jsonl", "--json", "-k", 1, *outputs, "--server", gateway_address)
    found = json.loads(done.stdout)
    values = {
        name: [estimate and estimate["value"] for estimate in sides.values()]
        for name, sides in found["measures"].items()
    }
    assert values["accuracy"] == [1 / 3, 0, 1 / 3]
    assert values["wrong"] == [0.25, 1, -0.75]
    assert values["abstains_when_answerable"] == [1 / 3, 0, 1 / 3]
    assert values["abstains_when_unanswerable"] == [1, 0, 1]
    assert values["citation_precision"] == [0.5, None, None]
    assert values["citation_recall"] == [0.25, None, None]
    assert values["recall_at_k"] == [0.25, 0.25, 0]
    assert values["input_tokens"][1] == 10 and values["p95_seconds"] == [None] * 3
    curve = [(point["coverage"]["value"], point["wrong"]["value"]) for point in found["plot"]["self_rag"]]
    assert list(dict.fromkeys(curve)) == [(0.5, 0.25), (0.25, 0), (0, 0)]

    page = html.parse(tmp_path / "r.html").getroot()
    assert not page.xpath("//script | //*[@src or @href]") and page.xpath("//svg")
    first_row = [cell.text for cell in page.xpath("//table[@class='answers']/tbody/tr[1]/td/bdi")]
    assert first_row == [HOSTILE, HOSTILE, "9 euros"]
    assert HOSTILE in "".join(etree.parse(tmp_path / "p.svg").getroot().itertext())

    assert {request.scope.purpose for _, request in script.calls} == {PURPOSE_EVALUATION}
    assert client.get_answer(found["rows"][0]["self_rag"]["request_id"]).text == "5 euros"
    assert not client.audit.statistics()


def test_long_answers_count_for_f1_and_are_neither_right_nor_wrong(script, client):
    respond(script, lambda _: SURE)
    pair = LabelledQuestion("1", "Why?", ("It costs 5 euros",), long=True)
    found = comparison.evaluate(EvaluationClient(client, policy_pb2.Policy(), {}, pair), [pair], 5)
    shown = {line.label: line.self_rag for line in report.table(found)}
    assert shown["F1"].startswith("0.67") and not {"Accuracy", "Wrong answers"} & set(shown)
    assert "<svg" not in report.page(found, "long")


def test_what_would_waste_a_run_is_refused_before_it(script, gateway_address, tmp_path):
    arguments = ("eval", EXAMPLES / "bank-questions.csv", "--server", gateway_address)
    assert "cannot write" in failure(selfrag(*arguments, "--report", tmp_path / "none" / "r.html"))
    assert "no documents" in failure(selfrag(*arguments))
    assert not script.count("Generate")


def test_a_replay_that_decides_agrees_with_asking(script, client):
    script.docs = [
        Doc("a", [Line("9 euros", useful=0.65)]),
        Doc("b", [Line("5 euros", useful=0.96, support=0.72)], relevance=0.8),
    ]
    [pair] = questions(1)
    evaluator = EvaluationClient(client, policy_pb2.Policy(), {}, pair)
    policies = candidate_policies(evaluator.policy)[::2]
    recording = Recording.of(pair, evaluator.ask(pair, policies[0]))
    replayed = {policy: found for policy in policies if (found := recording.grade_under(policy))}
    assert set(replayed.values()) == {"right", "wrong", "abstained"}
    assert replayed == {policy: grade(pair, answer_text(evaluator.ask(pair, policy))) for policy in replayed}


def test_calibrate_writes_a_policy_that_ask_and_the_settings_take(
    script, gateway_address, tmp_path, monkeypatch
):
    respond(script, lambda question: UNSURE if int(question[4:-1]) % 2 else SURE)
    (tmp_path / "q.csv").write_text("question,answer\n" + "".join(f"Fee {at}?,5 euros\n" for at in range(18)))
    out, where = tmp_path / "policy.json", ("--server", gateway_address)
    done = selfrag("calibrate", tmp_path / "q.csv", "--max-wrong", 0.3, "--out", out, "--json", *where)
    found = json.loads(done.stdout)
    assert (done.returncode, found["result"], found["policy"]["min_confidence"]) == (0, "fitted", 0.7)
    assert (found["fit"]["wrong"]["questions"], found["check"]["wrong"]["questions"]) == (12, 6)
    assert found["check"]["wrong"]["value"] == 0 < found["check_before"]["wrong"]["value"]
    assert found["model_runs"] == 12

    answer = json.loads(selfrag("ask", "Fee 1?", "--policy", out, "--json", *where).stdout)
    assert answer["outcome"] == "OUTCOME_ABSTAINED"
    monkeypatch.setenv("SELFRAG_POLICY", out.read_text())
    assert resolve_policy(policy_pb2.Policy(), parse_policy(load_settings().policy)).min_confidence == 0.7


def test_too_few_questions_are_refused_with_no_model_and_no_file(tmp_path):
    done = selfrag("calibrate", EXAMPLES / "bank-questions.csv", "--out", tmp_path / "policy.json")
    assert (done.returncode, list(tmp_path.iterdir())) == (3, [])
    assert "takes 89 questions, and there are 40" in " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("wrong_fitted", "wrong_held_out", "result", "words"),
    [
        (1, 0, "sample_too_small", "got 1 of 12 wrong"),
        (6, 0, "out_of_reach", "raise --max-wrong to 0.755"),
        (12, 0, "out_of_reach", "gives any right answer"),
        (0, 6, "check_failed", "got 6 wrong"),
    ],
)
def test_calibration_says_why_it_has_no_policy(script, client, wrong_fitted, wrong_held_out, result, words):
    """No threshold can tell these wrong answers from the right ones."""
    fitted, held_out = calibration.split(pairs := questions(18), seed=0)
    wrong = {pair.question for pair in fitted[:wrong_fitted] + held_out[:wrong_held_out]}
    respond(script, lambda question: Line("9 euros", useful=0.96) if question in wrong else SURE)
    found = calibrate(client, pairs, 0.3)
    assert (found["result"], found["policy"]) == (result, None)
    assert words in found["message"]


def test_a_question_is_asked_again_where_its_recording_does_not_decide(script, client):
    script.docs = [Doc("fees", [SURE, Line("That is all.")])]  # No recording goes past a refused sentence.
    found = calibrate(client, questions(8), 0.6)
    assert found["model_runs"] > 6 and found["fit"]["right"]["value"] == 1


def test_a_policy_file_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(policy_fields(Policy()) | {"version": 2}))
    assert "version 2" in failure(
        selfrag("eval", EXAMPLES / "bank-questions.csv", "--policy", tmp_path / "p.json")
    )


@pytest.mark.slow
def test_on_the_real_models_reflection_gets_fewer_wrong_and_replays(real):
    pairs = read_questions(EXAMPLES / "bank-questions.csv")
    pairs = [pairs[0], pairs[21], pairs[25]]
    evaluator = EvaluationClient(real, policy_pb2.Policy(), {}, pairs[0])
    found = comparison.evaluate(evaluator, pairs, 5)
    assert [row["self_rag"]["grade"] for row in found["rows"]] == ["right", "right", "abstained"]
    assert found["measures"]["wrong"]["difference"]["value"] < 0
    recording = Recording.of(pairs[1], evaluator.ask(pairs[1], evaluator.policy))
    assert recording.grade_under(evaluator.policy) == "right"
