import json

import pytest

from selfrag import InvalidInputError
from selfrag.evaluation.grading import f1, is_correct, mentions
from selfrag.evaluation.question_files import LabelledQuestion, read_questions
from tests.conftest import EXAMPLES

EXPECTED = [
    LabelledQuestion("1", "Fee, or Gebühr?", ("€5", "five"), ("fees.md",)),
    LabelledQuestion("2", "Rate?", ()),
]
ROWS = [
    {"id": 1, "question": "Fee, or Gebühr?", "answers": ["€5", "five"], "gold_ids": ["fees.md"]},
    {"id": "2", "question": "Rate?", "answers": ["Nobody knows."], "answerable": False},
]
CSV = 'id,question,answers,gold_ids\n1,"Fee, or Gebühr?",€5 | five,fees.md\n2,Rate?,,\n'


@pytest.fixture
def read(tmp_path):
    def read(content, name="q.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return read_questions(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("content", "name", "encoding"),
    [
        ("\n".join(map(json.dumps, ROWS)), "q.jsonl", "utf-8-sig"),
        ("\n".join(map(json.dumps, ROWS)), "questions", "utf-16"),
        (json.dumps(ROWS, indent=1), "q.json", "utf-8"),
        (CSV.replace("\n", "\r\n"), "Q.CSV", "cp1252"),
        (CSV.replace("€5 | five", "\"['€5', 'five']\""), "pandas.csv", "utf-8"),
        (CSV.replace("fees.md", "fees.md,").replace("?,,", "?,,,") + CSV.split("\n")[0], "q.csv", "utf-8"),
        (
            "Our tests\n\nID;Question;Answer 1;Answer 2;Gold IDs\n"
            "1;Fee, or Gebühr?;€5;five;fees.md\n;;\n2;Rate?;",
            "q.csv",
            "utf-8-sig",
        ),
        (
            "id\tquestion\tanswer\tgoldId\n1\tFee, or Gebühr?\t€5|five\tfees.md\n2\tRate?\t\t",
            "q.txt",
            "utf-16",
        ),
    ],
)
def test_questions_read_the_same_however_they_were_saved(read, content, name, encoding):
    assert read(content, name, encoding) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no questions"),
        ("question,answers\n", "has no questions"),
        ("question,notes\nWhy?,So.", "columns 'question' and 'answers'"),
        (
            "question,answers,gold_ids\nWhy?,So.,\nIf lost, where?,app,",
            "row 3: it has 4 cells under 3 columns",
        ),
        ('question,answers\n"Why?,So.\nHow?,Thus.', "a quote on line 2 is never closed"),
        ("question,answers\nWhy?,-", "row 2: the answer '-' has no words"),
        ("question,answers,choices\nWhy?,maybe,yes|no", "'maybe' is none of the choices"),
        ("question,answers,choices\nWhy?,yes,yes|Yes", "choices, all different"),
        ("question,answers,answerable\nWhy?,,perhaps", "'answerable' must be true or false"),
        (f"question,answers\n{'x' * 4001},So.", "limit of 4,000 characters"),
        ('{"question": "Why?"}', "line 1: it needs 'answer'"),
        ('{"question": "Why?", "answer": NaN}', "must be text"),
        ('{"question": "Why?", "answers": [], "answerable": true}', "answerable, but has no answer"),
        ('{"question": "Why?", "answer": "So.", "history": ["Hello"]}', "each turn of 'history'"),
        ('{"question": "Why?", "answer": "So."}\n' * 2, "line 2: it repeats an earlier question"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


def test_an_answer_too_long_ever_to_match_is_not_graded(read):
    pairs = read(f"question,answers\nWhy?,{'word ' * 21}\nHow?,{'word ' * 21}|word")
    assert [pair.long for pair in pairs] == [True, False]


def test_a_choice_must_be_the_very_answer():
    pair = LabelledQuestion("", "Is it?", ("allowed",), choices=("allowed", "not allowed"))
    assert [pair.is_answered_by(choice) for choice in pair.choices] == [True, False]


def test_the_example_names_documents_that_hold_its_answers():
    for pair in read_questions(EXAMPLES / "bank-questions.csv"):
        texts = [(EXAMPLES / "bank" / gold_id).read_text(encoding="utf-8") for gold_id in pair.gold_ids]
        assert mentions(" ".join(texts), pair.answers) == bool(pair.answers), pair.question


@pytest.mark.parametrize(
    ("text", "gold", "correct"),
    [
        ("It is the Eiffel Tower.", "An eiffel tower", True),
        ("4,000 euros", "4000", True),
        ("€12", "12.0", True),
        ("首都は東京です", "東京", True),
        ("15 days", "5 days", False),
        ("3.5%", "5", False),
        ("word " * 20 + "Denver", "Denver", False),
        ("Yes, there is no fee.", "no", False),
    ],
)
def test_a_correct_answer_holds_the_gold_words_early(text, gold, correct):
    assert is_correct(text, [gold]) is correct


def test_f1_is_the_overlap_with_the_closest_answer():
    assert f1("five business days", ["a week", "five days"]) == 0.8
    assert f1("", ["five days"]) == 0
