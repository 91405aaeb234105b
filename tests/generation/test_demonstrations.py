import json

import pytest

from selfrag import InvalidInputError
from selfrag.algorithm.extensions.instruct_prompts import Document, instruction, without_numbers
from selfrag.generation.demonstrations import Demonstrations

ROWS = [{"version": 1, "question": f"Q{n}?", "rationale": f"Zoë’s reason {n}."} for n in range(5)]


def load(tmp_path, rows, **saved):
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    (tmp_path / "r.jsonl").write_text(text, **{"encoding": "utf-8"} | saved)
    return Demonstrations.load(tmp_path / "r.jsonl")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    assert load(tmp_path, ROWS, encoding=encoding, newline="\r\n").pool == load(tmp_path, ROWS).pool


def test_a_question_always_gets_the_same_two_and_never_itself(tmp_path):
    demonstrations = load(tmp_path, ROWS[:3])
    shown = demonstrations.for_question("Q0?")
    assert shown == demonstrations.for_question("Q0?")
    assert sorted(demonstration.question for demonstration in shown) == ["Q1?", "Q2?"]
    assert all(demonstration.rationale in instruction("Q0?", [], shown) for demonstration in shown)


def test_a_row_of_another_version_is_refused_by_its_line(tmp_path):
    with pytest.raises(InvalidInputError, match="line 2 is no rationale of format version 1"):
        load(tmp_path, [ROWS[0], ROWS[1] | {"version": 2}])


def test_the_best_document_comes_last_and_a_claim_names_it_by_its_title():
    documents = [Document("Fees", "best"), Document("", "worst")]
    assert instruction("Q?", documents).startswith("Document 1: worst\n\nDocument 2 (Title: Fees): best")
    claim = without_numbers("Document 2 beats document 1 and Document 3.", documents)
    assert claim == 'the text "Fees" beats the text and Document 3.'
