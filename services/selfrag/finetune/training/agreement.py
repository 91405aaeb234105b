"""Checks that a checkpoint judges in serving as it did in training, after conversion and int8 rounding."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers

from selfrag.algorithm import tokens
from selfrag.algorithm.codec import decode
from selfrag.algorithm.reflections import Reflection
from selfrag.algorithm.scores import support_score
from selfrag.algorithm.tokens import TOKENS, Group
from selfrag.client import Client
from selfrag.finetune.layout import Part, escape, render
from selfrag.finetune.training.checkpoints import MANIFEST, load
from selfrag.finetune.training.encoding import Encoder, Text, text_of
from selfrag.finetune.training.files import Row
from selfrag.finetune.training.seq2seq_encoding import Seq2SeqEncoder
from selfrag.text.passages import as_paragraph
from selfrag.v1.policy_pb2 import RETRIEVAL_MODE_ALWAYS, Policy

_ONE_PASSAGE = Policy(preset="paper", retrieval_mode=RETRIEVAL_MODE_ALWAYS, passages=1, max_segments=1)


def agreement(client: Client, checkpoint: Path, questions: Sequence[str]) -> Row:
    """Have the gateway answer from one passage, and score the same answers with the weights as saved."""
    config, tokenizer = (
        load(kind, str(checkpoint)) for kind in (transformers.AutoConfig, transformers.AutoTokenizer)
    )
    kind = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    model, gaps = load(kind, str(checkpoint), dtype=torch.float32), []
    leading_space = json.loads((checkpoint / MANIFEST).read_bytes())["recipe"]["leading_space"]
    client = client.scoped(purpose="PURPOSE_FINETUNE")
    for question in questions:
        steps = (entry.step for entry in client.answer(question, policy=_ONE_PASSAGE, explain=True).trace)
        written = next((step for step in steps if step.candidate.text), None)
        served = written and support_score(decode(Reflection, one) for one in written.reflections)
        if written and served is not None:
            [passage] = client.search(question, limit=1)
            output, _ = render(
                [Part(written.candidate.text, as_paragraph(passage), support=tokens.NO_SUPPORT)], 1
            )
            example = text_of("the answer", {"instruction": escape(question), "output": output})
            gaps.append(abs(served - trained_support(model, tokenizer, example, leading_space=leading_space)))
    return {
        "answers": len(gaps),
        "mean_gap": fmean(gaps) if gaps else None,
        "largest_gap": max(gaps, default=None),
    }


@torch.no_grad()
def trained_support(model: Any, tokenizer: Any, example: Text, *, leading_space: bool = False) -> float:
    """The IsSup of an example's first segment, in the layout that training uses."""
    group = tokenizer.convert_tokens_to_ids(list(TOKENS[Group.IS_SUP]))
    if model.config.is_encoder_decoder:
        reply = next(Seq2SeqEncoder(tokenizer).replies(example))
        ids, inputs = [model.config.decoder_start_token_id, *reply.ids], [torch.tensor([reply.prompt])]
    else:
        ids, inputs = Encoder(tokenizer, leading_space=leading_space).encode(example).ids, []
    before = torch.tensor([ids[: next(at for at, token in enumerate(ids) if token in group)]])
    logits = (model(*inputs, decoder_input_ids=before) if inputs else model(before)).logits
    fully, partially, _ = logits[0, -1, group].softmax(-1).tolist()
    return float(fully + partially / 2)
