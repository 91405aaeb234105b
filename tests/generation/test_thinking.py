"""Models that think before they reply, and servers that refuse the usual options."""

import pytest

from selfrag.app import doctor
from selfrag.generation import engine
from selfrag.runtime.settings import Settings
from tests.support.chat import Chat
from tests.support.engines import engine_for, remote
from tests.support.serving import serving


async def reply_of(chat):
    with serving(chat):
        async with engine_for(remote("openai", chat.url)) as opened:
            return (await opened.complete(engine.Chat("Hi"), 8)).text


@pytest.mark.parametrize("thinks", ["reasoning", "content"])
@pytest.mark.parametrize("obeys_effort", [True, False])
async def test_reasoning_is_neither_the_reply_nor_counted_against_it(thinks, obeys_effort):
    chat = Chat("It is blue.", thinks=thinks)
    chat.obeys_effort = obeys_effort
    assert await reply_of(chat) == "It is blue."


@pytest.mark.parametrize(
    "refuses", [["reasoning_effort"], ["max_tokens", "temperature"], ["max_tokens", "reasoning_effort"]]
)
async def test_options_that_a_server_refuses_are_not_sent(refuses):
    assert await reply_of(Chat("It is blue.", refuses=refuses)) == "It is blue."


@pytest.mark.parametrize("thinks", ["", "reasoning"])
def test_doctor_fails_on_a_reply_with_no_words(monkeypatch, thinks):
    monkeypatch.setattr(doctor, "CHECKS", {"generator": doctor.check_generator})
    with serving(Chat("", thinks=thinks)) as chat:
        chat.obeys_effort = False
        findings = doctor.diagnose(Settings(generation=remote("openai", chat.url)))
        assert any(finding.status == "problem" and "empty" in finding.detail for finding in findings)
