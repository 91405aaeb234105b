"""HTTP servers that speak TGI's, vLLM's and the chat protocol in front of a real model.

They copy the quirks that the real servers' sources show, and fail on request.
"""

import threading
from dataclasses import dataclass
from itertools import islice

from tests.support.checkpoints import load
from tests.support.serving import HttpError


@dataclass
class Position:
    id: int
    logprobs: object
    finish: str | None

    def top(self, count):
        return self.logprobs.topk(count).indices.tolist()


class StandIn:
    """A subclass names its routes after their paths. One that returns a generator sends a stream."""

    def __init__(self, folder, *, window=2048, max_top=20, key=None, adds_start=False):
        self.model, self.tokenizer = load(folder)
        self.name, self.window, self.max_top, self.key = "org/served", window, max_top, key
        self.start = [self.tokenizer.bos_token_id] if adds_start else []
        self.requests, self.replies, self.prompts = [], [], []
        self.before = lambda: None
        """Runs before each generation, and may raise HttpError."""
        self.rewrite = lambda events: events
        self.dropped = threading.Event()
        """Set when a client leaves in mid-stream."""

    def encode(self, text):
        return self.start + self.tokenizer.encode(text)

    def chat(self, messages):
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    def decode(self, ids, limit):
        import torch

        self.prompts.append(ids)
        for count in range(1, limit + 1):
            logprobs = self.model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].log_softmax(-1)
            ids = [*ids, int(logprobs.argmax())]
            end = "end" if ids[-1] == self.tokenizer.eos_token_id else None
            yield Position(ids[-1], logprobs, end or ("length" if count == limit else None))
            if end:
                return

    def is_special(self, at):
        return at in self.tokenizer.added_tokens_decoder


class Tgi(StandIn):
    def __init__(self, folder, *, max_input=None, **options):
        super().__init__(folder, **options)
        self.max_input, self.revision = max_input or self.window - 1, "abc123"

    def info(self, _body):
        return {
            "model_id": self.name,
            "model_sha": self.revision,
            "max_input_tokens": self.max_input,
            "max_total_tokens": self.window,
            "max_concurrent_requests": 128,
            "max_best_of": 2,
            "max_stop_sequences": 4,
            "max_client_batch_size": 4,
            "validation_workers": 2,
            "router": "text-generation-router",
            "version": "3.3.7",
        }

    def tokenize(self, body):
        return [{"id": at, "text": "", "start": 0, "stop": 0} for at in self.start] + self._spans(
            body["inputs"]
        )

    def chat_tokenize(self, body):
        if not self.tokenizer.chat_template:
            raise HttpError(
                422, {"error": "Template error: template not found", "error_type": "template_error"}
            )
        text = self.chat(body["messages"])
        return {"templated_text": text, "tokenize_response": self._spans(text)}

    def generate_stream(self, body):
        asked, ids = body["parameters"], self.encode(body["inputs"])
        try:
            self.before()
            self._validate(asked, len(ids))
        except HttpError as error:
            # The stream has answered 200 by now.
            return iter([error.body])
        return self.rewrite(self._events(ids, asked))

    def _validate(self, asked, length):
        top, new = asked.get("top_n_tokens", 0), asked["max_new_tokens"]
        new = min(new, 1024)  # TGI checks only the first stretch of a long reply against the window.
        faults = {
            "`inputs` cannot be empty": length == len(self.start),
            "`temperature` must be strictly positive": asked.get("temperature") == 0,
            "`top_p` must be > 0.0 and < 1.0": asked.get("top_p") == 1,
            "`top_k` must be strictly positive": asked.get("top_k") == 0,
            "`max_new_tokens` must be strictly positive": new == 0,
            "`stop` supports up to 4 stop sequences": len(asked.get("stop", ())) > 4,
            "`decoder_input_details` == true is not supported when streaming tokens": asked.get(
                "decoder_input_details"
            ),
            f"`top_n_tokens` must be >= 0 and <= {self.max_top}. Given: {top}": top > self.max_top,
            f"`inputs` tokens + `max_new_tokens` must be <= {self.window}": length + new > self.window,
            f"`inputs` must have less than {self.max_input} tokens. Given: {length}": length > self.max_input,
        }
        for fault in filter(faults.get, faults):
            raise HttpError(422, {"error": f"Input validation error: {fault}", "error_type": "validation"})

    def _events(self, ids, asked):
        written = []
        for index, position in enumerate(self.decode(ids, asked["max_new_tokens"]), 1):

            def token(at, logprobs=position.logprobs):
                text, special = self.tokenizer.decode([at]), self.is_special(at)
                return {"id": at, "text": text, "logprob": float(logprobs[at]), "special": special}

            written.append(position.id)
            event = {"index": index, "token": token(position.id), "generated_text": None, "details": None}
            if asked.get("top_n_tokens"):
                event["top_tokens"] = list(map(token, position.top(asked["top_n_tokens"])))
            if position.finish:
                event["generated_text"] = self.tokenizer.decode(written, skip_special_tokens=True)
            if position.finish and asked.get("details"):
                reason = "eos_token" if position.finish == "end" else "length"
                event["details"] = {
                    "finish_reason": reason,
                    "generated_tokens": index,
                    "seed": None,
                    "input_length": len(ids),
                }
            yield event

    def _spans(self, text):
        encoded = self.tokenizer(text, return_offsets_mapping=True)
        spans = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        # TGI counts offsets in bytes.
        return [
            {
                "id": at,
                "text": text[start:stop],
                "start": len(text[:start].encode()),
                "stop": len(text[:stop].encode()),
            }
            for at, (start, stop) in spans
        ]


class Vllm(StandIn):
    chunk = 1
    """Tokens in one event. A busy server sends several."""
    knows_chosen_ids = True

    def v1_models(self, _body):
        return {"data": [{"id": self.name, "max_model_len": self.window}]}

    def tokenize(self, body):
        chat = "messages" in body
        ids = self.tokenizer.encode(self.chat(body["messages"])) if chat else self.encode(body["prompt"])
        return {"tokens": ids, "count": len(ids), "max_model_len": self.window}

    def detokenize(self, body):
        return {"prompt": self.tokenizer.decode(body["tokens"])}

    def v1_completions(self, body):
        self.before()
        ids, chosen = self.encode(body["prompt"]), self.knows_chosen_ids and body.get("logprob_token_ids")
        faults = {
            f"Requested sample logprobs is greater than max allowed: {self.max_top}": body["logprobs"]
            > self.max_top,
            # As vLLM's Rust frontend does.
            "spaces_between_special_tokens must be true": body.get("spaces_between_special_tokens") is False,
            "logprobs must equal len(logprob_token_ids)": chosen and len(chosen) != body["logprobs"],
            f"This model's maximum context length is {self.window} tokens": len(ids) + body["max_tokens"]
            > self.window,
        }
        for fault in filter(faults.get, faults):
            raise HttpError(400, {"error": {"message": fault, "type": "BadRequestError", "code": 400}})
        assert body["temperature"] == 0
        return self.rewrite(self._events(ids, body, chosen))

    def _events(self, ids, body, chosen):
        def key(at):
            return f"token_id:{at}" if body.get("return_tokens_as_token_ids") else self.tokenizer.decode([at])

        positions = self.decode(ids, body["max_tokens"])
        while chunk := list(islice(positions, self.chunk)):
            shown = [position.id for position in chunk if position.finish != "end"]
            logprobs = {
                "tokens": [key(position.id) for position in chunk],
                "token_logprobs": [float(position.logprobs[position.id]) for position in chunk],
                "top_logprobs": [
                    {key(at): float(p.logprobs[at]) for at in (p.id, *(chosen or p.top(body["logprobs"])))}
                    for p in chunk
                ],
            }
            choice = {
                "text": self.tokenizer.decode(
                    shown, skip_special_tokens=body.get("skip_special_tokens", True)
                ),
                "logprobs": logprobs,
                "finish_reason": "stop" if chunk[-1].finish == "end" else chunk[-1].finish,
            }
            yield {"choices": [choice], "usage": {"prompt_tokens": len(ids)}}


class TextOnlyChat(StandIn):
    """A chat server that ignores a request for log-probabilities, and reports neither window nor usage."""

    def v1_models(self, _body):
        return {"data": [{"id": self.name}]}

    def v1_chat_completions(self, body):
        self.before()
        return self.rewrite(self._events(self.encode(self.chat(body["messages"])), body["max_tokens"]))

    def _events(self, ids, limit):
        for position in self.decode(ids, limit):
            delta = {"content": self.tokenizer.decode([position.id], skip_special_tokens=True)}
            reason = "stop" if position.finish == "end" else position.finish
            yield {"choices": [{"delta": delta, "finish_reason": reason}]}
