"""The OpenAI-compatible API, through the `openai` package and real HTTP."""

import asyncio
import json
import socket
import threading
from contextlib import closing

import httpx2
import openai
import pytest
from markdown_it import MarkdownIt
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from selfrag import Client, OverloadedError, UnavailableError
from selfrag.v1.documents_pb2 import DocumentInput
from tests.frontends.browsing import console_at, recorded_question, store
from tests.gateway.identity.callers import AUTH, ROOT, create, frontends_at
from tests.support.scripted import Doc, Line, scripted_gateway

TIMEOUT_SECONDS = 60
WHY = [{"role": "user", "content": "Why?"}]
SOURCES = "\n\n[confidence 0.90]\n\nSources:\n\n[1] a.md, version 1\n> “The first sentence.”"


def connect(url, key="a placeholder, since there is no key", **headers):
    http = httpx2.Client(trust_env=False, headers=headers)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, http_client=http, max_retries=0, timeout=600)


@pytest.fixture
def api(deployment, tenant):
    with connect(deployment.url, **{"Selfrag-Tenant": tenant}) as api:
        yield api


def chat(api, messages=WHY, model="default", **parameters):
    return api.chat.completions.create(model=model, messages=messages, **parameters)


def content(api, *arguments, **parameters):
    return chat(api, *arguments, **parameters).choices[0].message.content


def refusal(api, *arguments, **parameters):
    with pytest.raises(openai.APIStatusError) as raised:
        chat(api, *arguments, **parameters)
    assert set(raised.value.body) == {"message", "type", "param", "code"}
    return raised.value


def generate_request(script):
    return next(request for name, request in script.calls if name == "Generate")


class Stall:
    """Holds up the generator at one segment, until it is cancelled."""

    def __init__(self, script, segment):
        self.reached, self.cancelled, self.segment = threading.Event(), threading.Event(), segment
        script.before["Generate"] = self

    async def __call__(self, request, context):
        if len(request.question.prefix) == self.segment:
            self.reached.set()
            try:
                await asyncio.sleep(2 * TIMEOUT_SECONDS)
            except asyncio.CancelledError:
                self.cancelled.set()
                raise


def test_a_completion_shows_its_sources_and_carries_the_recorded_answer(api, client, script):
    store(client, script, Line("One fact."), Line("Another fact."))
    reply = ChatCompletion.model_validate(chat(api).to_dict())
    [choice] = reply.choices
    assert choice.message.content == "One fact. [1] Another fact. [1]" + SOURCES
    assert (reply.model, choice.finish_reason) == ("default", "stop")
    recorded = client.get_answer(reply.selfrag["request_id"])
    assert reply.selfrag["text"] == recorded.text == "One fact. Another fact."
    assert reply.selfrag["segments"][0]["citations"][0]["quote"] == "The first sentence."
    assert reply.selfrag["receipt"]["signature"]
    assert reply.usage.total_tokens == recorded.usage.input_tokens + recorded.usage.output_tokens > 0


def test_a_stream_gives_the_same_text_a_sentence_at_a_time_and_usage_on_request(api, client, script):
    store(client, script, Line("One fact."), Line("Another fact."))
    stream = chat(api, stream=True, stream_options={"include_usage": True})
    *chunks, last, usage = (ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in stream)
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert [delta.content for delta in deltas] == ["", "One fact. [1]", " Another fact. [1]", SOURCES]
    assert (deltas[0].role, last.choices[0].finish_reason) == ("assistant", "stop")
    assert last.selfrag["outcome"] == "OUTCOME_SUPPORTED"
    assert (usage.choices, usage.usage.total_tokens > 0) == ([], True)
    assert len({chunk.id for chunk in [*chunks, last, usage]}) == 1
    assert all(chunk.choices and not chunk.usage for chunk in chat(api, stream=True))


def test_a_documents_web_address_is_a_link_and_an_annotation(api, client, script):
    store(client, script, Line("Zoë 😀."), Line("Left."), url="https://example.org/a b>", title="Fees")
    with api.chat.completions.stream(model="default", messages=WHY) as stream:
        streamed = stream.get_final_completion().choices[0].message
    for message in (streamed, chat(api).choices[0].message):
        links = [annotation.url_citation for annotation in message.annotations]
        assert [message.content[link.start_index : link.end_index] for link in links] == ["Zoë 😀.", "Left."]
        assert {(link.url, link.title) for link in links} == {("https://example.org/a%20b%3E", "Fees")}
        assert "<https://example.org/a%20b%3E>" in message.content


def test_whatever_is_not_supported_says_so_in_the_text(api, client, script):
    store(client, script, Line("A fact."), Line("A stretch.", support=0.3))
    assert content(api, model="default:creative").startswith("A fact. [1] From memory. [unverified]")
    script.retrieve, script.docs[0].relevance = 0.0, 0.0
    assert content(api) == "From memory. [unverified]"
    abstention = content(api, model="default:strict")
    assert abstention.startswith("I could not find a passage about this question.")
    assert " [abstained]\n\nNearest passages:" in abstention
    chunks = chat(api, model="default:strict", stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == abstention


def test_markup_in_documents_and_answers_stays_text(api, client, script):
    words = r"See ![x](a.png) <img src=a.png> [2] **now** `a_b` _c_ ~~d~~ \[e"
    store(client, script, Line(words), name="[a](b).md", text=words, url="javascript:alert(1)")
    reply = content(api)
    inline = [
        child
        for token in MarkdownIt("js-default", {"html": True}).parse(reply)
        for child in token.children or ()
    ]
    assert [token.content for token in inline] == [
        f"{words} [1]",
        "[confidence 0.90]",
        "Sources:",
        "[1] [a](b).md, version 1",
        f"“{words}”",
    ]
    chat(api, [*WHY, {"role": "assistant", "content": reply}, *WHY])
    assert recorded_question(client).history[1].text == words


def test_a_front_ends_conversation_becomes_a_question_and_its_history(api, client, script):
    store(client, script)
    call = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
    messages = [
        {"role": "system", "content": "Talk like a pirate."},
        {"role": "user", "content": [{"type": "text", "text": "First?"}, picture], "name": "ann"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "noon"},
        {"role": "assistant", "content": "A fact. [1] [partially supported] See [this]." + SOURCES},
        {"role": "user", "content": [{"type": "text", "text": "And"}, {"type": "text", "text": "then?"}]},
        {"role": "developer", "content": "Be brief."},
        {"role": "assistant", "content": ""},
    ]
    tuning = {"temperature": 0.7, "max_tokens": 1, "stop": ["."], "n": 1, "seed": None, "tool_choice": "auto"}
    assert content(api, messages, **tuning, extra_body={"top_k": 4}) == "A fact. [1]" + SOURCES
    assert [(turn.role, turn.text) for turn in recorded_question(client).history] == [
        ("user", "First?"),
        ("assistant", "A fact. See [this]."),
    ]
    assert recorded_question(client).question == "And\nthen?"
    assert recorded_question(client).instructions == "Talk like a pirate.\n\nBe brief."


def test_a_long_chat_keeps_its_latest_turns(api, client, script):
    store(client, script)
    chat(api, [{"role": "user", "content": f"Turn {number}?"} for number in range(150)])
    assert [turn.text for turn in recorded_question(client).history] == [f"Turn {n}?" for n in range(49, 149)]
    chat(api, [{"role": "user", "content": text} for text in ("Old?", "x" * 200_000, "New?", "Why?")])
    assert [turn.text for turn in recorded_question(client).history] == ["New?"]


def test_the_user_metadata_and_headers_are_the_scope(deployment, client, script, tenant):
    store(client, script, allowed_groups=["staff"])
    headers = {"Selfrag-Tenant": tenant, "Selfrag-Subject": "Zoë".encode(), "Selfrag-Groups": "hr, staff"}
    with connect(deployment.url, **headers) as api:
        assert content(api, user="ann", metadata={"ticket": "7"}).startswith("A fact.")
    scope = generate_request(script).scope
    assert (scope.tenant, scope.end_user, scope.subject) == (tenant, "ann", "Zoë")
    assert (scope.groups, scope.labels) == (["hr", "staff"], {"ticket": "7"})
    with connect(deployment.url, **{"Selfrag-Tenant": tenant}) as api:
        assert content(api).endswith("[abstained]")


def test_with_authentication_the_key_says_who_asks_and_for_whom(script, tmp_path):
    script.docs = [Doc("a.md", [Line("A fact.")])]
    with (
        scripted_gateway(script, tmp_path, auth=AUTH) as gateway,
        frontends_at(gateway) as url,
        Client(gateway, token=ROOT, tenant="acme") as root,
        connect(url) as api,
    ):
        error = refusal(api, stream=True)
        assert (type(error), error.code) == (openai.AuthenticationError, "invalid_api_key")
        own = api.with_options(api_key=create(root, "ask").secret)
        assert content(own).startswith("A fact. [1]")
        assert generate_request(script).scope.tenant == "acme"
        assert type(refusal(own, user="ann")) is openai.PermissionDeniedError
        script.calls.clear()
        chat(api.with_options(api_key=create(root, "ask", delegate=True).secret), user="ann")
        assert generate_request(script).scope.end_user == "ann"


def test_a_retry_with_an_idempotency_key_gets_the_recorded_answer(api, client, script):
    store(client, script)
    first, second = (chat(api, extra_headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert first.selfrag["request_id"] == second.selfrag["request_id"]
    assert second.choices[0].message.content == "A fact. [1]" + SOURCES


def test_a_model_is_a_collection_and_a_preset(api, client, script):
    store(client.scoped(collection="hr"), script)
    client.scoped(tenant="another", collection="theirs").upsert([DocumentInput(id="a", text="Words.")])
    names = [model.id for model in api.models.list()]
    assert [name for name in names if ":" not in name] == ["default", "hr"]
    assert names[-4:] == ["hr:strict", "hr:balanced", "hr:creative", "hr:paper"]
    assert api.models.retrieve("hr:strict").id == "hr:strict"
    assert chat(api, model="hr:strict").selfrag["policy"]["preset"] == "strict"
    assert generate_request(script).scope.collection == "hr"
    for name in ("gpt-4o", "theirs", "hr:lax", ":strict", ""):
        error = refusal(api, model=name)
        assert (error.status_code, error.code) == (404, "model_not_found")
        assert "/v1/models lists them" in error.message
    with pytest.raises(openai.NotFoundError, match="no model 'theirs'"):
        api.models.retrieve("theirs")


def test_a_request_that_cannot_be_met_names_its_parameter_before_any_model_runs(api, script):
    picture = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]
    for parameters, parameter, words in [
        ({"n": 2}, "n", "one answer"),
        ({"response_format": {"type": "json_object"}}, "response_format", "not supported"),
        ({"tool_choice": "required"}, "tool_choice", "not supported"),
        ({"messages": []}, "messages", "must end with"),
        ({"messages": [*WHY, {"role": "assistant", "content": "Because"}]}, "messages", "must end with"),
        ({"messages": [{"role": "user", "content": picture}]}, "messages", "'image_url'"),
        ({"messages": [{"role": "robot", "content": "Why?"}]}, "messages.0.role", "'user'"),
        ({"messages": [{"role": "user", "content": 7}]}, "messages.0.content", "give text"),
        ({"messages": [{"role": "user", "content": " "}]}, None, "the question is empty"),
        ({"messages": [{"role": "user", "content": "x" * 4_001}], "stream": True}, None, "limit is 4,000"),
    ]:
        error = refusal(api, **parameters)
        assert (error.status_code, error.type, error.param) == (400, "invalid_request_error", parameter)
        assert words in error.body["message"]
    assert not script.calls


def test_a_wrong_body_path_or_method_is_an_error_of_the_same_shape(deployment):
    surrogate = json.dumps({"model": "default", "messages": [{"role": "user", "content": "\ud800"}]})
    with httpx2.Client(base_url=f"{deployment.url}/v1", trust_env=False, timeout=TIMEOUT_SECONDS) as http:
        for body in (b"", b"{", b"[]", b"\xff", b"[" * 10_000, surrogate):
            response = http.post("/chat/completions", content=body)
            assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")
        response = http.post("/chat/completions", content=iter([b" " * 2**20] * 4 + [b"{}"]))
        assert (response.status_code, response.json()["error"]["message"]) == (
            413,
            "the body has more than 4 MiB",
        )
        for path, status in [("/embeddings", 404), ("/models", 405)]:
            response = http.post(path)
            assert (response.status_code, bool(response.json()["error"]["message"])) == (status, True)


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (OverloadedError("full"), openai.RateLimitError),
        (UnavailableError("gone"), openai.InternalServerError),
    ],
)
def test_a_failure_before_the_first_sentence_has_its_status_even_in_a_stream(
    api, client, script, failure, kind
):
    async def fail(request, context):
        raise failure

    store(client, script)
    script.before["Generate"] = fail
    assert type(refusal(api)) is type(refusal(api, stream=True)) is kind


def test_a_failure_in_mid_stream_is_an_error_and_never_a_finished_answer(api, client, script):
    async def fail(request, context):
        if request.question.prefix:
            raise UnavailableError("the model's server went away")

    store(client, script, Line("One fact."), Line("Another fact."))
    script.before["Generate"] = fail
    seen = []
    with pytest.raises(openai.APIError, match="went away"):
        seen.extend(chunk.choices[0] for chunk in chat(api, stream=True))
    assert [(choice.delta.content, choice.finish_reason) for choice in seen] == [
        ("", None),
        ("One fact. [1]", None),
    ]


def test_closing_a_stream_cancels_the_work_behind_it(api, client, script):
    store(client, script, Line("One fact."), Line("Another fact."))
    stall = Stall(script, segment=1)
    with closing(chat(api, stream=True)) as stream:
        assert [next(stream).choices[0].delta.content for _ in range(2)] == ["", "One fact. [1]"]
        assert stall.reached.wait(TIMEOUT_SECONDS)
    assert stall.cancelled.wait(TIMEOUT_SECONDS)


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_before_the_first_sentence_cancels_the_work_too(deployment, client, script, tenant, stream):
    store(client, script)
    stall, url = Stall(script, segment=0), httpx2.URL(deployment.url)
    body = json.dumps({"model": "default", "messages": WHY, "stream": stream})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: {url.host}\r\nSelfrag-Tenant: {tenant}\r\n"
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        assert stall.reached.wait(TIMEOUT_SECONDS)
    assert stall.cancelled.wait(TIMEOUT_SECONDS)


@pytest.mark.slow
def test_the_default_models_stream_a_cited_answer(real_server):
    question = [{"role": "user", "content": "What is the international transfer fee for a Basic account?"}]
    with console_at(real_server) as url, connect(url) as api:
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chat(api, question, stream=True))
    answer, _, sources = text.partition("Sources:")
    assert "12" in answer
    assert "[1] fees.md, version 1" in sources
