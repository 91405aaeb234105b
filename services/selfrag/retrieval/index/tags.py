"""Groups and metadata as opaque tags.

Tags are digests, so they cannot be mistaken for Qdrant's path syntax and reveal no names.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping

from selfrag.retrieval.index import Selector
from selfrag.v1.passage_pb2 import Filter

_EVERYONE = "everyone"


def tags_of(index_name: str, groups: Iterable[str], metadata: Mapping[str, str]) -> list[str]:
    readers = [_tag(index_name, "group", group) for group in groups] or [_EVERYONE]
    return readers + [_tag(index_name, "metadata", key, value) for key, value in metadata.items()]


def selector_for(index_name: str, groups: Iterable[str], wanted: Filter) -> Selector:
    readers = sorted({_EVERYONE, *(_tag(index_name, "group", group) for group in groups)})
    conditions = sorted(
        tuple(sorted({_tag(index_name, "metadata", condition.key, value) for value in condition.values}))
        for condition in wanted.conditions
    )
    return Selector(tuple(readers), tuple(conditions))


def _tag(*parts: str) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()
