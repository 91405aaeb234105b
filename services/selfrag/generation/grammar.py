"""English function words, which tie a follow-up to the turn before it and name nothing themselves."""


def _listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _listed("a an the my our your")
PREPOSITIONS = _listed(
    "about after at before by during for from in inside of on outside over to under with within without"
)
PRONOUNS = _listed("i me we you he him his she her it its they them their this that these those there")
VERBS = _listed("am is are was were be been do does did has have had can could must should will would")
QUESTION_WORDS = _listed("what how who whom whose which when where why")
LINKS = _listed("and but or so also then")

CLAUSE_WORDS = PRONOUNS | VERBS | QUESTION_WORDS | _listed("if not")
"""A follow-up with one of these is more than a phrase."""
GRAMMAR = ARTICLES | PREPOSITIONS | LINKS | CLAUSE_WORDS
