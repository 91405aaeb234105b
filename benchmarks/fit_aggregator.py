"""Fits the aggregator, and writes it into the package.

    python benchmarks/fit_aggregator.py DATA SCORER FOLDER

FOLDER receives the labelled examples and, for each workplace collection, an aggregator that was fitted
without it. Examples that are already there are used again, so empty FOLDER after a change to the critics.
"""

import argparse
import runpy
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from fit_examples import (
    Example,
    Labels,
    QuestionSet,
    candidate_examples,
    claim_examples,
    claim_sets,
    question_sets,
    sentence_examples,
)
from harness import read_rows, selfrag, serve, write_rows
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from workplace import COLLECTIONS

from selfrag.algorithm.policy import Policy
from selfrag.critique.aggregator import (
    DEFAULT_PATH,
    Aggregator,
    Coefficients,
    Regression,
    Term,
    probability,
    term_value,
)
from selfrag.critique.form import FormCritic
from selfrag.critique.quotes import Quoter
from selfrag.critique.relevance import RelevanceCritic
from selfrag.critique.support import SupportCritic
from selfrag.critique.utility import UtilityCritic
from selfrag.inference.encoder import Encoder
from selfrag.runtime.settings import Settings

TERMS = {
    "sentence": "search_score search_similarity relevance similarity span item item*list_wanted",
    "quote": "search_similarity similarity quoted_share reader generator form_fact form_list",
    "written": "form_fact best_share reader support generator length",
    "verdict": "support_margin support_margin*form_verdict consistency_margin affirms",
    "support": "entailment closest_entailment new_name",
    "choice": "sequence support",
}
# The inverse strength of the L2 penalty, on terms that are scaled to unit variance.
_C = 0.3


def standardised(examples: Sequence[Example], terms: Sequence[str]) -> tuple[np.ndarray, ...]:
    """Return the terms' values, with a missing one at the mean, and then their means and deviations."""
    values = np.array([[term_value(term, example.signals) for term in terms] for example in examples], float)
    means, deviations = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    return np.nan_to_num((values - means) / deviations), means, deviations


def balanced(groups: Sequence[Hashable]) -> np.ndarray:
    """Given each example's group, return weights that give every group the same total."""
    counts = Counter(groups)
    return np.array([len(groups) / len(counts) / counts[group] for group in groups])


def weights_of(sources: Iterable[str]) -> np.ndarray:
    """The workplace questions are few, and are what the product is for, so they get half of the weight."""
    return balanced([source in COLLECTIONS for source in sources])


def regression(terms: Sequence[str], means: np.ndarray, weights: np.ndarray, intercept: float) -> Regression:
    fitted = zip(terms, means.round(4), weights.round(4), strict=True)
    return Regression(
        intercept=round(intercept, 4), terms={name: Term(mean=m, weight=w) for name, m, w in fitted}
    )


def fit_ranking(examples: Sequence[Example], terms: Sequence[str]) -> Regression:
    """A conditional logit: it raises the share of each question's probability that helpful sentences get."""
    values, means, deviations = standardised(examples, terms)
    right, rivals = np.array([example.right for example in examples]), defaultdict(list)
    for at, example in enumerate(examples):
        rivals[example.source, example.question].append(at)
    groups = {question: np.array(rows) for question, rows in rivals.items() if right[rows].any()}
    shares = weights_of([source for source, _ in groups])

    def loss(weights: np.ndarray) -> float:
        scores = values @ weights
        misses = [logsumexp(scores[rows]) - logsumexp(scores[rows[right[rows]]]) for rows in groups.values()]
        return float(shares @ misses + weights @ weights / (2 * _C))

    return regression(terms, means, minimize(loss, np.zeros(len(terms))).x / deviations, 0)


def fit_logistic(kind: str, examples: Sequence[Example], shares: np.ndarray) -> Regression:
    values, means, deviations = standardised(examples, terms := TERMS[kind].split())
    labels = [example.right for example in examples]
    model = LogisticRegression(C=_C).fit(values, labels, sample_weight=shares)
    return regression(terms, means, model.coef_[0] / deviations, model.intercept_[0])


def fit_support(examples: Sequence[Example]) -> dict[str, Regression]:
    """Each set's true and false claims weigh the same, since their shares differ widely from set to set."""
    shares = balanced([(example.source, example.right) for example in examples])
    return {"support": fit_logistic("support", examples, shares)}


def fit_candidates(examples: Sequence[Example]) -> dict[str, Regression]:
    """A quote is judged only where no short fact was sure, so it is fitted to those questions alone."""

    def fit(kind: str, chosen: Iterable[Example]) -> Regression:
        kept = [example for example in chosen if example.kind == kind]
        return fit_logistic(kind, kept, weights_of(example.source for example in kept))

    models = {kind: fit(kind, examples) for kind in ("written", "choice")}
    # Only the workplace references say whether the answer is yes or no.
    models["verdict"] = fit("verdict", (example for example in examples if example.source in COLLECTIONS))
    settled = {
        (example.source, example.question)
        for example in examples
        if example.kind == "written"
        and probability(models["written"].log_odds(example.signals)) >= Policy().sure_confidence
    }
    return models | {"quote": fit("quote", (e for e in examples if (e.source, e.question) not in settled))}


def write_folds(
    examples: Sequence[Example], fit: Callable[[list[Example]], dict[str, Regression]], folder: Path
) -> None:
    """Replace the models that `fit` returns, in the package's aggregator and in each fold's."""
    for left_out in (*COLLECTIONS, None):
        path = folder / f"without-{left_out}.json" if left_out else DEFAULT_PATH
        before = Coefficients.model_validate_json((path if path.exists() else DEFAULT_PATH).read_bytes())
        before.models |= fit([example for example in examples if example.source != left_out])
        path.write_text(before.model_dump_json(indent=1) + "\n")


def load_or_collect(
    sets: Iterable[QuestionSet], name: str, collect: Callable[..., Iterable[Example]], folder: Path, data: str
) -> list[Example]:
    examples = []
    for question_set in sets:
        path, held_out = (
            folder / f"{name}-{question_set.name}.jsonl",
            folder / f"without-{question_set.name}.json",
        )
        if not path.exists():
            aggregator = str(held_out if held_out.exists() else DEFAULT_PATH)
            with serve(SELFRAG_DATA_DIR=data, SELFRAG_CRITIQUE__AGGREGATOR=aggregator) as server:
                where = ("--server", server.address, "--collection", question_set.name)
                if question_set.documents:
                    selfrag("ingest", question_set.documents, *where)
                write_rows(path, map(asdict, collect(question_set, *where)))
        examples += [Example(**row) for row in read_rows(path)]
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "scorer", "folder"):
        parser.add_argument(name, type=Path)
    options, settings = parser.parse_args(), Settings()
    folder, sets = options.folder, list(question_sets(options.data))
    folder.mkdir(parents=True, exist_ok=True)
    labels = Labels(runpy.run_path(str(options.scorer)))
    names, models = settings.critique, settings.models
    embedder = Encoder("embedder", names.retrieve_model, models)
    relevance = RelevanceCritic(Encoder("reranker", names.relevance_model, models))
    critic = SupportCritic(Encoder("entailment", names.support_model, models), relevance, Aggregator())
    quoter = Quoter(
        relevance, UtilityCritic(Encoder("reader", names.utility_model, models)), embedder, Aggregator()
    )
    forms = FormCritic(embedder)
    with tempfile.TemporaryDirectory() as data:
        # The candidates' signals depend on IsSup and on which sentences are quoted, so those come first.
        claims = load_or_collect(
            claim_sets(options.data),
            "claims",
            lambda s, *where: claim_examples(s, critic, *where),
            folder,
            data,
        )
        write_folds(claims, fit_support, folder)
        sentences = load_or_collect(
            sets,
            "sentences",
            lambda s, *where: sentence_examples(s, labels, quoter, forms, *where),
            folder,
            data,
        )
        write_folds(
            sentences, lambda kept: {"sentence": fit_ranking(kept, TERMS["sentence"].split())}, folder
        )
        candidates = load_or_collect(
            sets, "candidates", lambda s, *where: candidate_examples(s, labels, *where), folder, data
        )
        write_folds(candidates, fit_candidates, folder)


if __name__ == "__main__":
    main()
