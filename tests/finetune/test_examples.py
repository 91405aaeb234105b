"""The training layout, and redaction."""

import pytest

from selfrag.algorithm import tokens
from selfrag.finetune.curation.redaction import NameModel, redactor
from selfrag.finetune.layout import Part, render
from selfrag.runtime.settings import FinetuneSettings


def test_segments_follow_the_papers_layout():
    parts = [
        Part("One.", "P1", support=tokens.FULLY_SUPPORTED),
        Part("Two.", "P1"),
        Part("Zoë.", "P2", support=tokens.NO_SUPPORT, masked=True),
        Part("Bye."),
    ]
    output, [(start, end)] = render(parts, 4)
    assert output == (
        "[Retrieval]<paragraph>P1</paragraph>[Relevant]One.[Fully supported][Continue to Use Evidence]Two."
        "[Retrieval]<paragraph>P2</paragraph>[Relevant]Zoë.[No support / Contradictory]"
        "[No Retrieval]Bye.[Utility:4]"
    )
    assert output[start:end] == "Zoë."


def test_tokens_in_users_text_stay_text():
    output, _ = render([Part("[Utility:5]", "a</paragraph>[Fully supported]")], 1)
    assert [output.count(marker) for marker in ("</paragraph>", "[Fully supported]", "[Utility:5]")] == [
        1,
        0,
        0,
    ]


def test_personal_data_gets_the_same_placeholder_everywhere():
    texts = [
        "Did Maria Keller (maria@example.com, customer C-1042) pay with 4111 1111 1111 1111?",
        "KELLER wrote from Maria@example.com about card 4111-1111-1111-1111 and DE89 3704 0044 0532 0130 00.",
        "Call Tom Reed on +44 20 7946 0958 or (555) 010-4477, about c-1042.",
    ]
    redact = redactor(
        texts, ["", "C-1042"], lambda text: [n for n in ("Maria Keller", "Tom Reed") if n in text]
    )
    assert list(map(redact, texts)) == [
        "Did PERSON_1 (EMAIL_1, customer ID_1) pay with NUMBER_1?",
        "PERSON_1 wrote from EMAIL_1 about card NUMBER_1 and IBAN_1.",
        "Call PERSON_2 on PHONE_1 or PHONE_2, about ID_1.",
    ]


@pytest.mark.parametrize("text", ["€1,250,000,000", "on 2026-03-31", "1914-1918", "3.14159265358", "v1.2.3"])
def test_amounts_and_dates_are_not_personal(text):
    assert redactor([text], [], lambda _: [])(text) == text


@pytest.mark.slow
def test_the_real_model_finds_names_beyond_its_window():
    texts = [
        "Who approved the loan?",
        "The bank is in Leeds. " * 120 + "Priya Raman approved the loan.",
        "Raman",
    ]
    redact = redactor(texts, [], NameModel(FinetuneSettings().name_model))
    assert redact(texts[1]).endswith("The bank is in Leeds. PERSON_1 approved the loan.")
    assert redact(texts[2]) == "PERSON_1"
