"""The paraphrase critic, on the default models."""

from pathlib import Path

from selfrag.critique.service import CritiqueServicer
from selfrag.runtime.settings import Settings
from selfrag.v1.critique_pb2 import FindParaphrasesRequest


async def test_most_paraphrases_match_and_no_near_miss_does():
    critique = CritiqueServicer(Settings(), judge=None)
    matched = {"same": [], "different": []}
    for line in Path(__file__).with_name("question_pairs.tsv").read_text().splitlines()[1:]:
        label, question, other = line.split("\t")
        found = await critique.FindParaphrases(
            FindParaphrasesRequest(question=question, others=[other]), None
        )
        matched[label] += found.paraphrases
    print({label: len(others) for label, others in matched.items()})
    assert matched["different"] == []
    assert len(matched["same"]) >= 12
