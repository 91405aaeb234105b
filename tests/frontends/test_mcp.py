"""The MCP tools, through the SDK's client: in this process, and over stdio to `selfrag mcp`."""

import asyncio
import os

import mcp
import pytest

from selfrag import Client
from selfrag.app.embedded import local_gateway
from selfrag.frontends.mcp import mcp_server
from selfrag.runtime.settings import Settings
from selfrag.v1.documents_pb2 import DocumentInput
from selfrag.v1.policy_pb2 import Policy
from tests.frontends.browsing import recorded_question, store
from tests.frontends.cli.process import COMMAND, failure, selfrag
from tests.support.scripted import Line

TIMEOUT_SECONDS = 60


def over_stdio(*arguments, **variables):
    command = mcp.StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp", *arguments], env=os.environ | variables
    )
    return mcp.Client(command)


def in_process(client):
    return mcp.Client(mcp_server(client, Policy(), {}))


@pytest.mark.slow
async def test_the_command_serves_three_tools_in_the_scope_that_it_was_given(
    deployment, client, script, tenant
):
    hr = client.scoped(collection="hr", end_user="ann")
    store(hr, script, metadata={"year": "2026"})
    hr.upsert([DocumentInput(id="old.md", text="The first sentence.", metadata={"year": "2020"})])
    scope = ["--tenant", tenant, "--collection", "hr", "--user", "ann", "--filter", "year=2026"]
    async with over_stdio("--server", deployment.gateway, "--policy", "strict", *scope) as session:
        tools = (await session.list_tools()).tools
        answer = await session.call_tool("ask", {"question": "Why?"})
        found = await session.call_tool("search", {"query": "first sentence"})
        verified = await session.call_tool("verify", {"text": "A fact."})
    assert [tool.name for tool in tools] == ["ask", "search", "verify"]
    assert all(tool.description and tool.output_schema and tool.annotations.read_only_hint for tool in tools)
    assert (
        answer.content[0].text
        == "A fact. [1]\n\n[confidence 0.90]\n\nSources:\n\n[1] a.md, version 1\n> “The first sentence.”"
    )
    assert answer.structured_content["segments"][0]["citations"][0]["quote"] == "The first sentence."
    assert hr.get_answer(answer.structured_content["request_id"]).policy.preset == "strict"
    assert [passage["document_id"] for passage in found.structured_content["passages"]] == ["a.md"]
    assert verified.structured_content["supported"]


async def test_an_abstention_and_an_unsupported_text_are_results_that_say_so(client, script):
    store(client, script, Line("A fact."))
    script.docs[0].relevance = 0.0
    async with in_process(client) as session:
        answer = await session.call_tool("ask", {"question": "Why?"})
        verified = await session.call_tool("verify", {"text": "A fact. A lie.", "evidence": ["A fact."]})
    assert (answer.is_error, answer.structured_content["outcome"]) == (False, "OUTCOME_ABSTAINED")
    assert "[abstained]" in answer.content[0].text
    assert not verified.structured_content["supported"]
    outcomes = [segment["outcome"] for segment in verified.structured_content["segments"]]
    assert outcomes == ["OUTCOME_SUPPORTED", "OUTCOME_UNSUPPORTED"]


async def test_history_and_choices_reach_the_gateway(client, script):
    store(client, script, Line("Yes", choice=0))
    history = [{"role": "user", "text": "First?"}, {"role": "assistant", "text": "A fact. [1]"}]
    async with in_process(client) as session:
        answer = await session.call_tool(
            "ask", {"question": "Is it?", "history": history, "choices": ["Yes", "No"]}
        )
    question = recorded_question(client)
    assert ([turn.text for turn in question.history], question.choices) == (
        ["First?", "A fact."],
        ["Yes", "No"],
    )
    assert answer.structured_content["text"] == "Yes"


async def test_an_error_reaches_the_model_in_words_and_the_session_goes_on(client, script):
    async with in_process(client.scoped(collection="missing")) as session:
        for tool, arguments, words in [
            ("ask", {"question": " "}, "the question is empty"),
            ("ask", {"question": "Why?", "choices": ["Only"]}, "two or more choices"),
            ("search", {"query": "Why?"}, "there is no collection 'missing'"),
            ("search", {"query": "Why?", "limit": 2**40}, "less than or equal to 200"),
            ("verify", {"text": "x" * 20_001}, "the limit is 20,000"),
        ]:
            result = await session.call_tool(tool, arguments)
            assert result.is_error
            assert words in result.content[0].text


async def test_cancelling_a_question_cancels_the_work_behind_it(client, script):
    loop, reached, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    async def stall(request, context):
        loop.call_soon_threadsafe(reached.set)
        try:
            await asyncio.sleep(2 * TIMEOUT_SECONDS)
        finally:
            loop.call_soon_threadsafe(cancelled.set)

    store(client, script)
    script.before["Generate"] = stall
    async with in_process(client) as session, asyncio.timeout(TIMEOUT_SECONDS):
        asking = asyncio.create_task(session.call_tool("ask", {"question": "Why?"}))
        await reached.wait()
        asking.cancel()
        await cancelled.wait()
    with pytest.raises(asyncio.CancelledError):
        await asking


@pytest.mark.slow
async def test_with_no_server_it_shares_the_data_folder_and_frees_it_at_the_end(tmp_path):
    async with over_stdio(SELFRAG_DATA_DIR=str(tmp_path)) as session:
        assert (await session.call_tool("search", {"query": "Why?"})).structured_content == {"passages": []}
        with local_gateway(Settings(data_dir=tmp_path)) as address, Client(address) as other:
            assert [summary.method for summary in other.audit.list_requests().requests] == ["Search"]
    assert not (tmp_path / "owner.json").exists()


def test_a_wrong_preset_stops_the_command_at_once(deployment):
    line = failure(selfrag("mcp", "--server", deployment.gateway, "--policy", "lax"))
    assert "there is no policy preset 'lax'" in line


@pytest.mark.slow
async def test_the_default_models_answer_search_and_verify(real):
    question = "What is the international transfer fee for a Basic account?"
    async with in_process(real) as session:
        answer = await session.call_tool("ask", {"question": question})
        found = await session.call_tool("search", {"query": question, "limit": 1})
        wrong = await session.call_tool("verify", {"text": "€99", "question": question})
    assert "12" in answer.structured_content["text"]
    assert [passage["document_id"] for passage in found.structured_content["passages"]] == ["fees.md"]
    assert not wrong.structured_content["supported"]
