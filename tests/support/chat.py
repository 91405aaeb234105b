"""A chat-completions server that says what a test tells it to, with the quirks of today's servers."""

import re
import threading

from tests.support.serving import HttpError


class Chat:
    key = None

    def __init__(self, draft="Hello there.", *, refuses=(), thinks=""):
        """`thinks` is where its reasoning goes: "reasoning", as on Ollama, or "content", as on TGI."""
        self.draft, self.repair, self.refuses, self.thinks = draft, "NONE", refuses, thinks
        self.requests, self.replies, self.dropped = [], [], threading.Event()
        self.obeys_effort = True
        self.last_word = threading.Event()
        """A draft's last word waits until this is set."""
        self.last_word.set()

    def prompts(self, marker):
        sent = (body["messages"][0]["content"] for _, body, _ in self.requests if body and "messages" in body)
        return [prompt for prompt in sent if marker in prompt]

    def v1_models(self, _body):
        return {"data": [{"id": "chat", "max_model_len": 16384}]}

    def v1_chat_completions(self, body):
        if set(self.refuses) & set(body):
            raise HttpError(400, {"error": {"message": "Unsupported parameter"}})
        prompt = body["messages"][-1]["content"]
        text = self.repair if "\nSentence: " in prompt else self.draft
        if not body.get("stream"):
            return {"choices": [{"message": {"content": text}}]}
        deltas = [{"content": word} for word in re.findall(r"\s*\S+", text)]
        if self.thinks and not (self.obeys_effort and body.get("reasoning_effort") == "none"):
            thoughts = ["<think>", *[" hmm"] * 30, "</think>", "\n\n"]
            deltas[:0] = [{self.thinks: thought} for thought in thoughts]
        return self._events(
            deltas, body.get("max_tokens") or body["max_completion_tokens"], "Question" in prompt
        )

    def _events(self, deltas, limit, is_draft):
        for count, delta in enumerate(deltas[:limit], 1):
            if is_draft and count == len(deltas):
                self.last_word.wait(60)
            yield {"choices": [{"delta": delta}]}
        yield {"choices": [{"delta": {}, "finish_reason": "length" if len(deltas) > limit else "stop"}]}
