"""Fits the output rows of new reflection tokens by logistic regression, on an unchanged model's states."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

# The L2 penalty on the change in the rows, for hidden states that are scaled to unit size.
_PENALTY = 3.0
# How far the logit of a word falls where a reflection token takes its place.
_SUPPRESSION = 10.0


@dataclass(frozen=True)
class Positions:
    """Every position of every reply."""

    states: Tensor
    best_word: Tensor
    """The logit of the likeliest word."""
    classes: Tensor
    """The reflection token that is due, counted from 1, or 0 for any word."""


def fitted(start: Tensor, offsets: Tensor, positions: Positions) -> Tensor:
    """Fit the choice between each reflection token, with an offset on its logit, and the likeliest word."""
    states = positions.states
    scale, change = states.pow(2).mean().sqrt(), torch.zeros_like(start, requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = torch.column_stack([positions.best_word, states @ (start + change / scale).T + offsets])
        total = cross_entropy(logits, positions.classes, reduction="sum") + _PENALTY * change.pow(2).sum()
        (mean := total / len(states)).backward()  # type: ignore[no-untyped-call]
        return mean

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    rows: Tensor = start + change.detach() / scale
    return rows


def suppressed(row: Tensor, states: Tensor, where: Tensor) -> Tensor:
    """Change a word's row, by ridge regression, so that its logit falls at some positions alone."""
    ridge = _PENALTY * states.pow(2).mean() * torch.eye(len(row), device=row.device)
    direction: Tensor = torch.linalg.solve(states.T @ states + ridge, states.T @ where.float())
    return row - _SUPPRESSION * direction
