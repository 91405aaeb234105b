"""Turns examples into tokens and a loss mask, laid out as serving lays a prompt out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from selfrag.algorithm import native_format, tokens
from selfrag.algorithm.extensions import instruct_prompts
from selfrag.errors import InvalidInputError
from selfrag.finetune.training.files import Row, read_rows, require
from selfrag.text.control_tokens import control_token_escaper

Span = tuple[int, int]

MARKER = re.compile("|".join(map(re.escape, tokens.MARKERS)))
_TAG = re.compile(f"{tokens.PARAGRAPH}|{tokens.END_PARAGRAPH}")


@dataclass(frozen=True)
class Text:
    prompt: str
    output: str
    skipped: Sequence[Span]
    """The parts of the output that the loss skips: each passage, and each faulty segment's text."""
    chat: bool = False
    """A rationale, whose prompt goes in the model's chat template. It has no reflection tokens."""
    instruction: str = ""
    """The question and its input alone, for an encoder-decoder, whose prompts are laid out otherwise."""


@dataclass
class Tree:
    """Tokens that each follow a parent. One example is a chain; several may share their first tokens."""

    ids: list[int]
    learnt: list[bool]
    parents: list[int]

    def merge(self, chain: "Tree") -> None:
        known = {key: at for at, key in enumerate(zip(self.parents, self.ids, strict=True))}
        parent = -1
        for token, learnt in zip(chain.ids, chain.learnt, strict=True):
            at = known.get((parent, token), len(self.ids))
            if at == len(self.ids):
                self.ids.append(token)
                self.learnt.append(False)
                self.parents.append(parent)
            self.learnt[at] |= learnt
            parent = at


def read_texts(path: Path) -> Iterator[Text]:
    for place, row in read_rows(path, {}):
        yield _rationale(place, row) if "rationale" in row else text_of(place, row)


def text_of(place: str, row: Row) -> Text:
    require(place, row, {"instruction": str, "output": str})
    output, context, masked = row["output"], row.get("input") or "", row.get("masked") or []
    if not output or not isinstance(context, str):
        raise InvalidInputError(f"{place}: 'input' must be text, and 'output' cannot be empty")
    if not isinstance(masked, list) or not all(_is_span(span, len(output)) for span in masked):
        raise InvalidInputError(f"{place}: 'masked' must be a list of [start, end] within 'output'")
    tags = list(_TAG.finditer(output))
    if [tag[0] for tag in tags] != [tokens.PARAGRAPH, tokens.END_PARAGRAPH] * (len(tags) // 2):
        raise InvalidInputError(f"{place}: its {tokens.PARAGRAPH} tags do not pair up")
    passages = [(start.end(), end.start()) for start, end in zip(tags[::2], tags[1::2], strict=True)]
    prompt, skipped = native_format.header(row["instruction"], context), [*passages, *map(tuple, masked)]
    return Text(prompt, output, skipped, instruction=f"{row['instruction']}\n\n{context}".strip())


def _rationale(place: str, row: Row) -> Text:
    if row.get("version") != instruct_prompts.FORMAT_VERSION:
        raise InvalidInputError(f"{place}: a rationale needs 'version' {instruct_prompts.FORMAT_VERSION}")
    require(place, row, {"question": str, "documents": list, "rationale": str})
    for document in row["documents"]:
        require(
            f"{place}, in 'documents'",
            document if isinstance(document, dict) else {},
            {"title": str, "text": str},
        )
    if not row["rationale"].strip():
        raise InvalidInputError(f"{place}: the rationale is empty")
    documents = [instruct_prompts.Document(entry["title"], entry["text"]) for entry in row["documents"]]
    return Text(instruct_prompts.instruction(row["question"], documents), row["rationale"], (), chat=True)


class Encoder:
    def __init__(self, tokenizer: Any, *, leading_space: bool = False) -> None:
        """Takes a fast tokenizer that has the reflection tokens or, for rationales, a chat template."""
        self._tokenizer = tokenizer
        self._leading_space = leading_space
        added = tokenizer.added_tokens_decoder.values()
        self._escape = control_token_escaper(
            token.content for token in added if token.special or token.content in tokens.MARKERS
        )

    def encode(self, example: Text) -> Tree:
        if example.chat:
            return self._chat(example)
        text = self._escape(example.prompt)
        skipped = [(0, len(text))]
        for piece, learnt in self._pieces(example):
            if not learnt:
                skipped.append((len(text), len(text) + len(piece)))
            text += piece
        encoded = self._tokenizer(
            text, return_offsets_mapping=True, return_special_tokens_mask=True, verbose=False
        )
        ids, mask = list(encoded["input_ids"]), []
        for (start, end), added in zip(
            encoded["offset_mapping"], encoded["special_tokens_mask"], strict=True
        ):
            # A tokenizer that trims offsets gives a lone space an empty span, just after the space.
            start = min(start, end - 1)
            mask.append(not added and not any(start < high and low < end for low, high in skipped))
        if ids[-1] == self._tokenizer.eos_token_id:
            del ids[-1], mask[-1]
        return Tree([*ids, self._tokenizer.eos_token_id], [*mask, True], list(range(-1, len(ids))))

    def _chat(self, example: Text) -> Tree:
        messages = [{"role": "user", "content": self._escape(example.prompt)}]
        opening = self._tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        # The prompt and the reply are tokenised separately, because serving tokenises the prompt alone.
        prompt, reply = (
            self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
            for text in (opening, self._escape(example.output))
        )
        ids = [*prompt, *reply, self._tokenizer.eos_token_id]
        return Tree(ids, [at >= len(prompt) for at in range(len(ids))], list(range(-1, len(ids) - 1)))

    def _pieces(self, example: Text) -> Iterator[tuple[str, bool]]:
        output = example.output
        markers = {found.span() for found in MARKER.finditer(output)}
        cuts = sorted({0, len(output), *(at for span in (*markers, *example.skipped) for at in span)})
        # Earlier segments are repeated in later prompts, so only the last may gain a leading space.
        last = max((output.rfind(token) for token in tokens.TOKENS[tokens.Group.RETRIEVE]), default=0)
        for start, end in pairwise(cuts):
            piece = output[start:end]
            if (start, end) in markers:
                yield piece, True
                continue
            opens = start > last and output.endswith((tokens.RELEVANT, tokens.CONTINUE), 0, start)
            space = " " if self._leading_space and opens and not piece[0].isspace() else ""
            yield space + self._escape(piece), not any(low <= start < high for low, high in example.skipped)


def share_prefixes(chains: Iterable[Tree], end_paragraph: int, longest: int) -> list[Tree]:
    """Join the examples with one question and first passage, so that the model reads those once."""
    trees: list[Tree] = []
    growing: dict[tuple[int, ...], Tree] = {}
    for chain in chains:
        shared = chain.ids.index(end_paragraph) if end_paragraph in chain.ids else len(chain.ids)
        key = tuple(chain.ids[:shared])
        if key in growing and len(growing[key].ids) + len(chain.ids) - shared <= longest:
            growing[key].merge(chain)
        else:
            growing[key] = chain
            trees.append(chain)
    return trees


def _is_span(span: object, length: int) -> bool:
    if not isinstance(span, list) or [type(offset) for offset in span] != [int, int]:
        return False
    return bool(0 <= span[0] <= span[1] <= length)
