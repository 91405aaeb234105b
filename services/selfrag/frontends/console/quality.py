"""What ratings, verdicts and the random sample say of a period's answers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

from selfrag.v1.audit_pb2 import Bucket


@dataclass(frozen=True)
class Quality:
    questions: int
    helpful: int
    unhelpful: int
    approved: int
    corrected: int
    rejected: int
    sampled: int
    sampled_reviewed: int
    sampled_wrong: int

    @classmethod
    def of(cls, buckets: Sequence[Bucket]) -> Self:
        return cls(*(sum(getattr(bucket, field.name) for bucket in buckets) for field in fields(cls)))

    @property
    def wrong_interval(self) -> tuple[float, float]:
        """The 95% Wilson interval for the share of wrong answers. It needs a reviewed sample."""
        from scipy.stats import binomtest  # It takes a second to import.

        low, high = binomtest(self.sampled_wrong, self.sampled_reviewed).proportion_ci(method="wilson")
        return low, high
