"""Forms the next hop's query from what was found."""

from collections.abc import Sequence

from selfrag.core.words import stems
from selfrag.runtime.passages import closest_first, headed
from selfrag.v1.passage_pb2 import Passage

_SENTENCES = 2


def next_query(question: str, found: Sequence[Passage]) -> str:
    """The names that the last passage brings up, and the question's words that no passage has met.

    In a script without capitals every word counts as a name.
    """
    asked, met = stems(question), set[str]().union(*(stems(headed(each)) for each in found))
    closest = closest_first(question, found[-1])
    told = " ".join([found[-1].title, *(each.text for each in closest[:_SENTENCES])])
    new = (word.strip('.,;:"“”()') for word in told.split() if stems(word) - asked)
    names = dict.fromkeys(word for word in new if not (word[:1].islower() or word[:1].isdigit()))
    return " ".join([*names, *(word for word in question.split() if stems(word) - met)]) or question
