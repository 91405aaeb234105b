"""Untrained models of two small layers, over a vocabulary that is learnt from examples/bank."""

from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

BANK = Path(__file__).parents[2] / "examples" / "bank"
START, END = "<s>", "</s>"
_SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}


def tokenizer():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=[START, END], initial_alphabet=alphabet, show_progress=False)
    backend.train(sorted(map(str, BANK.iterdir())), trainer)
    backend.post_processor = processors.TemplateProcessing(
        single=f"{START} $A", pair=f"{START} $A {END} $B", special_tokens=[(START, 0), (END, 1)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token=START,
        eos_token=END,
        unk_token=END,
        pad_token=END,
        model_max_length=512,
    )


def causal(folder, *, tied=True):
    words = tokenizer()
    config = transformers.LlamaConfig(
        **_SIZES, vocab_size=len(words), tie_word_embeddings=tied, bos_token_id=0, eos_token_id=1
    )
    return _save(folder, transformers.LlamaForCausalLM, config, words)


def t5(folder, **options):
    words = tokenizer()
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_decoder_layers": 3, "num_heads": 2}
    ids = {"decoder_start_token_id": 0, "pad_token_id": 0, "eos_token_id": 1}
    config = transformers.T5Config(**sizes, **ids, **options, vocab_size=len(words))
    return _save(folder, transformers.T5ForConditionalGeneration, config, words)


def entailment(folder):
    words, labels = tokenizer(), dict(enumerate(["contradiction", "neutral", "entailment"]))
    config = transformers.BertConfig(**_SIZES, vocab_size=len(words), id2label=labels)
    return _save(folder, transformers.BertForSequenceClassification, config, words)


def _save(folder, kind, config, words):
    torch.manual_seed(0)
    kind(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder
