"""The TGI stand-in against what TGI 3.3.7 really replied for the table model.

`python -m tests.generation.test_tgi_replies URL` records tgi_replies.json again.
"""

import json
import sys
from pathlib import Path

import httpx2
import pytest

REPLIES = Path(__file__).with_name("tgi_replies.json")


def generate(text, **parameters):
    return "/generate_stream", {
        "inputs": text,
        "parameters": {"max_new_tokens": 8, "details": True} | parameters,
    }


REQUESTS = {
    "tokenize": ("/tokenize", {"inputs": "Zoë paid 5 €.[Relevant]"}),
    "template": ("/chat_tokenize", {"messages": [{"role": "user", "content": "Hi"}]}),
    "reflection tokens to the end": generate("Text</paragraph>"),
    "top tokens to the limit": generate("a:", max_new_tokens=2, top_n_tokens=3),
    "too many top tokens": generate("a:", top_n_tokens=21),
    "a limit past the window": generate("a:", max_new_tokens=2047),
    "no input": generate(""),
}


def send(url, path, body):
    """Return the status, and the JSON of the reply or of each event in its stream."""
    response = httpx2.post(url + path, json=body, timeout=120, trust_env=False)
    events = [line[5:] for line in response.text.splitlines() if line.startswith("data:")]
    rounded = [
        json.loads(text, parse_float=lambda x: round(float(x), 3)) for text in events or [response.text]
    ]
    return {"status": response.status_code, "replies": rounded}


@pytest.mark.slow
@pytest.mark.parametrize("name", REQUESTS)
def test_the_stand_in_replies_as_tgi_did(tgi, name):
    assert send(tgi.url, *REQUESTS[name]) == json.loads(REPLIES.read_bytes())[name]


if __name__ == "__main__":
    rows = (
        f"{json.dumps(name)}: {json.dumps(send(sys.argv[1], *request))}" for name, request in REQUESTS.items()
    )
    REPLIES.write_text("{\n" + ",\n".join(rows) + "\n}\n")
