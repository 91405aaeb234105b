"""The paraphrase critic, on the default models."""

from pathlib import Path

from selfrag.critique.service import CritiqueServicer
from selfrag.runtime.settings import Settings
from selfrag.v1.critique_pb2 import FindParaphrasesRequest


async def test_most_paraphrases_match_and_near_misses_do_not():
    critique = CritiqueServicer(Settings(), judge=None)
    matched = {"same": [], "different": []}
    for line in Path(__file__).with_name("question_pairs.tsv").read_text().splitlines()[1:]:
        label, question, other = line.split("\t")
        found = await critique.FindParaphrases(
            FindParaphrasesRequest(question=question, others=[other]), None
        )
        matched[label] += found.paraphrases
    print({label: len(others) for label, others in matched.items()})
    # "Is the room free?" can mean this too, and docs/guides/reviews.md reports the match.
    assert set(matched["different"]) <= {"Is the room free of charge?"}
    assert len(matched["same"]) >= 14
