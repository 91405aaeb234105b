"""Self-RAG's reflection tokens (Asai et al., 2023), and the groups that they form."""

from enum import Enum, auto

RETRIEVAL = "[Retrieval]"
NO_RETRIEVAL = "[No Retrieval]"
CONTINUE = "[Continue to Use Evidence]"
RELEVANT = "[Relevant]"
IRRELEVANT = "[Irrelevant]"
FULLY_SUPPORTED = "[Fully supported]"
PARTIALLY_SUPPORTED = "[Partially supported]"
NO_SUPPORT = "[No support / Contradictory]"
UTILITY = tuple(f"[Utility:{grade}]" for grade in range(1, 6))
PARAGRAPH = "<paragraph>"
END_PARAGRAPH = "</paragraph>"

# What a Self-RAG checkpoint adds to its vocabulary, in the order of the published ids.
MARKERS = (
    *(NO_RETRIEVAL, RETRIEVAL, CONTINUE),
    *(IRRELEVANT, RELEVANT),
    *(PARAGRAPH, END_PARAGRAPH),
    *UTILITY,
    *(FULLY_SUPPORTED, PARTIALLY_SUPPORTED, NO_SUPPORT),
)

# Not in the paper, and only in records of loop version 1.
OPEN = "[Open]"
CLOSED = "[Closed]"
# Not in the paper either. They say whether a deduction contradicts the passages that it rests on.
CONSISTENT = "[Consistent]"
CONTRADICTED = "[Contradicted]"


class Form(Enum):
    """The form of answer that a question calls for. protos/selfrag/v1/trace.proto explains each."""

    FACT = auto()
    VERDICT = auto()
    LIST = auto()
    EXPLANATION = auto()
    COMPARISON = auto()
    SUMMARY = auto()
    PARTS = auto()
    GREETING = auto()
    THANKS = auto()

    @property
    def token(self) -> str:
        return f"[{self.name.capitalize()}]"


class Group(Enum):
    RETRIEVE = auto()
    IS_REL = auto()
    IS_SUP = auto()
    IS_USE = auto()
    IS_OPEN = auto()
    IS_CONSISTENT = auto()
    FORM = auto()


TOKENS: dict[Group, tuple[str, ...]] = {
    Group.RETRIEVE: (NO_RETRIEVAL, RETRIEVAL, CONTINUE),
    Group.IS_REL: (IRRELEVANT, RELEVANT),
    Group.IS_SUP: (FULLY_SUPPORTED, PARTIALLY_SUPPORTED, NO_SUPPORT),
    Group.IS_USE: UTILITY,
    Group.IS_OPEN: (CLOSED, OPEN),
    Group.IS_CONSISTENT: (CONTRADICTED, CONSISTENT),
    Group.FORM: tuple(form.token for form in Form),
}
