"""The form of answer that a question calls for, from a logistic probe fitted to form_examples.txt."""

import re
from pathlib import Path

from selfrag.algorithm.reflections import Reflection, Source, reflect
from selfrag.algorithm.tokens import Form, Group
from selfrag.inference.probe import ProbeCritic

# Places where a clause may end. The probe then decides whether there is a question on each side.
_BREAK = re.compile(r"[,;]?\s+(?:and|also)\s+|(?<=\?)\s+(?:(?:and|also),?\s+)?", re.IGNORECASE)
_MAX_BREAKS = 6
_NO_SINGLE_QUESTION = ("fragment", "parts", "greeting", "thanks")


class FormCritic(ProbeCritic):
    examples = Path(__file__).with_name("form_examples.txt")

    def judge(self, question: str) -> tuple[Reflection | None, list[str]]:
        """Return the form, and the parts of a question that has two."""
        shares = self._probe.probabilities(question)
        masses = {form.token: shares[form.name.lower()] for form in Form}
        reflection = reflect(Group.FORM, Source.CRITIC, self.encoder.model.identity, masses)
        has_parts = max(masses, key=masses.__getitem__) == Form.PARTS.token
        return reflection, self._parts(question) if has_parts else []

    def _parts(self, question: str) -> list[str]:
        breaks = list(_BREAK.finditer(question))[-_MAX_BREAKS:]
        splits = [[question[: found.start()].strip(), question[found.end() :].strip()] for found in breaks]
        judged = [(min(map(self._is_one_question, sides)), sides) for sides in splits if all(sides)]
        likelihood, sides = max(judged, default=(0.0, []))
        return sides if likelihood > 0.5 else []

    def _is_one_question(self, text: str) -> float:
        shares = self._probe.probabilities(text)
        return 1 - sum(shares[label] for label in _NO_SINGLE_QUESTION)
