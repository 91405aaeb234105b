"""Each server's quirks, and the TGI stand-in against TGI's published schema."""

import json
import os
from pathlib import Path

import jsonschema
import pytest

from selfrag.algorithm.native_format import Layout, Marker
from selfrag.errors import InvalidInputError, PreconditionError
from selfrag.generation import budget, prompts
from selfrag.generation.engine import Chat
from selfrag.runtime.settings import load_settings
from selfrag.text.control_tokens import escape_by_shape
from tests.support.checkpoints import table_model
from tests.support.engines import engine_for, remote
from tests.support.real_servers import llama_server
from tests.support.serving import HttpError, serving
from tests.support.stand_ins import TextOnlyChat, Tgi, Vllm

# A folder with docs/openapi.json of huggingface/text-generation-inference.
TGI_SCHEMA = Path(os.environ.get("TGI_SCHEMA_DIR", Path(__file__).parents[3] / "shared/reference/tgi"))
AFTER_PARAGRAPH = Layout(("Text", Marker("</paragraph>")))
both = pytest.mark.parametrize("backend, kind", [("tgi", Tgi), ("vllm", Vllm)])


def sent(server, path):
    return [body for asked, body, _ in server.requests if asked == path]


def with_nulls(schema):
    """Turn OpenAPI 3.0's `nullable` into JSON Schema."""
    if isinstance(schema, list):
        return list(map(with_nulls, schema))
    if not isinstance(schema, dict):
        return schema
    plain = {key: with_nulls(value) for key, value in schema.items()}
    return {"anyOf": [plain, {"type": "null"}]} if schema.get("nullable") is True else plain


@pytest.mark.slow
@pytest.mark.skipif(not TGI_SCHEMA.is_dir(), reason="set TGI_SCHEMA_DIR to a folder with TGI's openapi.json")
async def test_what_is_sent_to_the_tgi_stand_in_and_back_fits_the_published_schema(tgi):
    tgi.max_top = 5
    async with engine_for(remote("tgi", tgi.url)) as engine:
        await engine.complete(AFTER_PARAGRAPH, 20)
    api = with_nulls(json.loads((TGI_SCHEMA / "openapi.json").read_text()))

    def check(message, name):
        schema = {"$ref": f"#/components/schemas/{name}", "components": api["components"]}
        jsonschema.Draft202012Validator(schema).validate(message)
        listed = api["components"]["schemas"][name].get("properties")
        assert listed is None or message.keys() <= listed.keys()

    asked = {"/tokenize": "GenerateRequest", "/generate_stream": "CompatGenerateRequest"}
    answered = {"/info": "Info", "/tokenize": "TokenizeResponse", "/generate_stream": "StreamResponse"}
    answered |= {"/chat_tokenize": "ChatTokenizeResponse"}
    for path, body, _ in tgi.requests:
        if body:
            check(body, asked.get(path, "ChatRequest"))
    for path, message in tgi.replies:
        check(message, "ErrorResponse" if "error" in message else answered[path])
    assert {path for path, _ in tgi.replies} == answered.keys() <= api["paths"].keys()


@pytest.mark.slow
async def test_tgi_is_asked_for_greedy_decoding_by_leaving_everything_else_out(tgi):
    async with engine_for(remote("tgi", tgi.url)) as engine:
        completion = await engine.complete(AFTER_PARAGRAPH, 20)
    expected = {"details": True, "max_new_tokens": 20, "top_n_tokens": 20, "return_full_text": False}
    assert sent(tgi, "/generate_stream")[-1]["parameters"] == expected
    streamed = [message for path, message in tgi.replies if path == "/generate_stream"]
    assert streamed[-1]["generated_text"] == "Five days."
    assert completion.text == "[Relevant]Five days.[Fully supported][Utility:5]"


@pytest.mark.slow
async def test_tgi_may_send_null_log_probabilities_and_unicode_line_breaks(tgi):
    def odd(events):
        for event in events:
            event["token"]["logprob"] = event["top_tokens"][1]["logprob"] = None
            event["top_tokens"][2]["text"] = "\u2028\x85"
            yield event

    async with engine_for(remote("tgi", tgi.url)) as engine:
        tgi.rewrite = odd
        completion = await engine.complete(Chat("Well?"), 2)
    assert (completion.text, completion.tokens[0].logprob) == ("Yes!", None)
    assert completion.label_masses(["yes", "no"]) == pytest.approx({"yes": 0.6, "no": 0}, abs=1e-4)


@pytest.mark.slow
async def test_tgis_limit_on_the_prompt_is_kept_as_well_as_its_window():
    with serving(Tgi(table_model(), max_input=60)) as server:
        async with engine_for(remote("tgi", server.url)) as engine:
            prompt, allowed = await budget.fit(engine, lambda _, texts: Chat(texts[0]), (), ["word " * 99], 9)
            assert (await engine.complete(prompt, allowed)).input_tokens <= 60


@pytest.mark.slow
@pytest.mark.parametrize("key", [None, "ours"])
async def test_only_the_configured_key_is_sent(key, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_ambient")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with serving(Tgi(table_model(), key=key)) as server:
        async with engine_for(remote("tgi", server.url, api_key=key)) as engine:
            await engine.complete(Chat("Well?"), 1)
    assert {headers.get("authorization") for _, _, headers in server.requests} == {key and f"Bearer {key}"}


@pytest.mark.slow
async def test_a_wrong_key_is_named(tgi):
    tgi.key = "right"
    async with engine_for(remote("tgi", tgi.url, api_key="wrong")) as engine:
        with pytest.raises(PreconditionError, match="SELFRAG_GENERATION__API_KEY"):
            await engine.describe()


@pytest.mark.slow
async def test_a_redirect_is_not_followed(tgi, vllm):
    def redirect(_body):
        raise HttpError(307, headers={"location": f"{vllm.url}/generate_stream"})

    tgi.generate_stream = redirect
    async with engine_for(remote("tgi", tgi.url, api_key="ours")) as engine:
        with pytest.raises(PreconditionError, match="HTTP 307"):
            await engine.describe()
    assert not vllm.requests


@pytest.mark.slow
@both
async def test_a_start_token_that_the_server_adds_is_not_doubled(backend, kind):
    with serving(kind(table_model(), adds_start=True)) as server:
        async with engine_for(remote(backend, server.url)) as engine:
            await engine.complete(Chat("Well?"), 1)
            assert (await engine.describe()).markers
    assert server.tokenizer.decode(server.prompts[-1]).startswith("<|im_start|>user\nWell?")


@pytest.mark.slow
@both
async def test_a_model_without_the_tokens_is_not_taken_for_a_checkpoint(backend, kind):
    with serving(kind(table_model(native=False), max_top=10)) as server:
        async with engine_for(remote(backend, server.url)) as engine:
            described = await engine.describe()
    assert (described.markers, described.top_logprobs) == ({}, 10)


@pytest.mark.slow
async def test_a_model_without_a_chat_template_gets_a_plain_prompt(tgi, monkeypatch):
    monkeypatch.setattr(tgi.tokenizer, "chat_template", None)
    async with engine_for(remote("tgi", tgi.url)) as engine:
        await engine.complete(Chat("Well?", "So"), 1)
    assert sent(tgi, "/generate_stream")[-1]["inputs"] == "Well?\n\nAnswer: So"


@pytest.mark.slow
async def test_llama_server_gives_the_same_text_when_it_prints_control_tokens():
    with llama_server(table_model(), "--special", "--api-key", "ours") as url:
        async with engine_for(remote("llamacpp", url, api_key="ours")) as engine:
            marked, chat = (
                await engine.complete(AFTER_PARAGRAPH, 20),
                await engine.complete(Chat("Well?"), 20),
            )
    assert marked.text == "[Relevant]Five days.[Fully supported][Utility:5]"
    assert chat.text == "Yes! One two three four"


@pytest.mark.slow
async def test_a_chat_server_is_asked_for_the_rest_of_an_answer_in_a_further_turn():
    with serving(TextOnlyChat(table_model(native=False))) as server:
        async with engine_for(remote("openai", server.url, model="named", window=999)) as engine:
            await engine.complete(Chat("Well?", "So far."), 1)
            described = await engine.describe()
    assert (described.model, described.window, described.top_logprobs) == ("named@unknown", 999, 0)
    body = sent(server, "/v1/chat/completions")[-1]
    assert [message["content"] for message in body["messages"]] == ["Well?", "So far.", prompts.GO_ON]
    assert "logprobs" not in body


@pytest.mark.slow
async def test_a_server_with_several_models_needs_one_named(vllm):
    vllm.v1_models = lambda _: {"data": [{"id": "base", "max_model_len": 99}, {"id": "adapter"}]}
    async with engine_for(remote("vllm", vllm.url)) as engine:
        with pytest.raises(PreconditionError, match="SELFRAG_GENERATION__MODEL"):
            await engine.describe()
    async with engine_for(remote("vllm", vllm.url, model="adapter", revision="7")) as engine:
        assert (await engine.describe()).model == "adapter@7"


@pytest.mark.slow
async def test_a_server_that_refuses_every_prompt_is_quoted_on_the_test_prompt(vllm):
    def refuse():
        raise HttpError(400, {"error": {"message": "This model only embeds."}})

    vllm.before = refuse
    async with engine_for(remote("vllm", vllm.url)) as engine:
        with pytest.raises(PreconditionError, match="This model only embeds"):
            await engine.describe()


@pytest.mark.parametrize(
    "control",
    [
        *("<|eot_id|>", "</s>", "<<SYS>>", "[/INST]", "[TOOL_CALLS]", "<start_of_turn>", "<｜User｜>"),
        *("[No support / Contradictory]", "[Utility:5]", "<<s>>", "![](picture.png)"),
    ],
)
def test_control_tokens_of_the_common_model_families_are_broken_up(control):
    escaped = escape_by_shape(f"a{control}b")
    assert control not in escaped
    assert "<s>" not in escaped
    assert escaped.replace(" ", "") == f"a{control}b".replace(" ", "")


def test_ordinary_brackets_are_left_alone():
    text = "If a < b and c > d, see [1], [the policy](x.md) or write to <hr@example.com>."
    assert escape_by_shape(text) == text


@pytest.mark.parametrize(
    "generation",
    [{"backend": "tgi"}, {"url": "http://tgi"}, remote("tgi", "tgi:80"), remote("tgi", "http://me:pw@tgi")],
)
def test_a_backend_and_its_url_go_together(generation):
    with pytest.raises(InvalidInputError, match="SELFRAG_GENERATION") as caught:
        load_settings(generation=generation)
    assert "pw" not in str(caught.value)
