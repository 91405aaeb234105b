"""Has a candidate generator answer a share of live questions again, for the record alone."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, nullcontext
from contextvars import Context
from copy import deepcopy

from selfrag.errors import CancelledError, DeadlineError, SelfRagError
from selfrag.gateway.actions.state import RequestState
from selfrag.gateway.answering import run_loop, settle_policy
from selfrag.gateway.peers import Peers, connect
from selfrag.gateway.recording import recorded
from selfrag.record.events import SHADOW_SUFFIX
from selfrag.runtime.local_channel import LocalChannel
from selfrag.runtime.settings import Settings
from selfrag.runtime.telemetry import active_meters
from selfrag.v1.policy_pb2 import Policy
from selfrag.v1.scope_pb2 import PURPOSE_SHADOW

# A script sends its next question within this time, and would find the models busy with a shadow request.
_PAUSE_SECONDS = 0.25
_USE_MODELS = {
    "Answer",
    "StreamAnswer",
    "Verify",
    "Judge",
    "Search",
    "UpsertDocuments",
    "Reindex",
    "AddStatement",
}
_RESULTS = ("answered", "failed", "skipped", "cancelled")

logger = logging.getLogger(__name__)


class Shadows:
    """The shadow requests in flight. They take no place in the queue, and nothing of a tenant's rate."""

    def __init__(self, settings: Settings, policy: Policy, peers: Peers | None) -> None:
        """`peers` has the candidate as its generation service. Without it, nothing is shadowed."""
        self._settings = settings.shadow
        self._timeout = settings.timeout_seconds
        self._policy = policy
        self._peers = peers
        self._live_calls = 0
        self._tasks: list[asyncio.Task[None]] = []
        meters = active_meters() if peers else None
        self._counter = meters and meters.counter(
            "selfrag.shadow.requests", "{request}", "Live questions that were drawn for the candidate"
        )
        # Every series starts at zero, because Prometheus's rate() misses a series' first value.
        for result in _RESULTS:
            self._count(result, 0)

    def offer(self, live: RequestState, live_id: str) -> None:
        """Perhaps repeat a question that has been answered. This returns at once."""
        # Where a reviewer's verdict shaped the live answer, the pair would not compare the two models.
        if not self._peers or live.scope.purpose or live.reviews or random.random() >= self._settings.share:
            return
        if len(self._running()) >= self._settings.max_running:
            self._count("skipped")
            return
        # An empty context leaves the live call's deadline and span behind.
        task = asyncio.create_task(self._run(self._peers, live, live_id), context=Context())
        self._tasks.append(task)
        task.add_done_callback(self._tasks.remove)

    @asynccontextmanager
    async def live_call(self, method: str) -> AsyncIterator[None]:
        """Make room for a public call that uses the models, by cancelling the newest shadow requests."""
        weight = int(method.rpartition("/")[2] in _USE_MODELS)
        self._live_calls += weight
        try:
            if weight:
                for task in self._running()[self._room() :]:
                    task.cancel()
            yield
        finally:
            self._live_calls -= weight

    async def aclose(self) -> None:
        self._peers = None
        for task in self._running():
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, peers: Peers, live: RequestState, live_id: str) -> None:
        result = "skipped"
        try:
            await asyncio.sleep(_PAUSE_SECONDS)
            if asyncio.current_task() in self._running()[: self._room()]:
                await self._answer(peers, live, live_id)
                result = "answered"
        except CancelledError:
            result = "cancelled"
        except Exception as error:
            result, known = "failed", isinstance(error, SelfRagError)
            cause = error.code if isinstance(error, SelfRagError) else type(error).__name__
            logger.warning("The shadow of request %s failed with %s", live_id, cause, exc_info=not known)
        finally:
            self._count(result)

    async def _answer(self, peers: Peers, live: RequestState, live_id: str) -> None:
        request = deepcopy(live.request)
        request.scope.purpose = PURPOSE_SHADOW
        # It reads the conversation as the live request did, and is no turn of it.
        for name in ("conversation_id", "idempotency_key", "explain"):
            request.ClearField(name)
        async with recorded(peers, request.scope, "Answer", live_id + SHADOW_SUFFIX) as record:
            record.describe(answer=request, closed=bool(request.choices))
            record.erase_with(live_id)
            try:
                async with asyncio.timeout(self._timeout):
                    policy = await settle_policy(peers, request, self._policy, record)
                    state = RequestState(peers, request, policy, live.conversation)
                    async with aclosing(state):
                        async for _ in run_loop(state, record):
                            pass
                    # One commit, so that nothing is written if the live request was erased meanwhile.
                    await record.commit()
            except TimeoutError:
                raise DeadlineError(f"the shadow request took more than {self._timeout:g} s") from None
            except asyncio.CancelledError:
                raise CancelledError("the gateway became busy with live calls, or stopped") from None

    def _running(self) -> list["asyncio.Task[None]"]:
        """Oldest first, without those that are only recording that they were cancelled."""
        return [task for task in self._tasks if not (task.done() or task.cancelling())]

    def _room(self) -> int:
        return max(0, self._settings.max_running - self._live_calls)

    def _count(self, result: str, amount: int = 1) -> None:
        if self._counter:
            self._counter.add(amount, {"result": result})


@asynccontextmanager
async def open_shadows(
    settings: Settings,
    policy: Policy,
    addresses: Mapping[str, str | LocalChannel],
    candidate: str | LocalChannel | None,
) -> AsyncIterator[Shadows]:
    """`candidate` is the address of the candidate's generation service, if there is one."""
    channels = connect({**addresses, "generation": candidate}, settings.tls) if candidate else nullcontext()
    async with channels as peers, aclosing(Shadows(settings, policy, peers)) as shadows:
        yield shadows
