"""Each service in a process of its own, on PostgreSQL."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfrag import DeadlineError, UnavailableError
from selfrag.app import SERVICES
from selfrag.v1.documents_pb2 import DocumentInput
from tests.faults.load import CALLERS, Load, health
from tests.support.cluster import ANSWER, QUESTION, Cluster, eventually
from tests.support.record import lost

# These two have a spare, which a test may start.
LAYOUT = {name: [name] for name in SERVICES} | {"audit-2": ["audit"], "critique-2": ["critique"]}


@pytest.fixture(scope="module")
def deployment(postgres, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), f"{postgres.url}/postgres", LAYOUT) as cluster:
        yield cluster


@pytest.fixture
def cluster(deployment):
    """One of each service is running, and no spare."""
    running = {name for name, process in deployment.processes.items() if process.poll() is None}
    deployment.kill(*running - set(SERVICES))
    if absent := set(SERVICES) - running:
        deployment.start(*absent)
    yield deployment
    assert [name for name in deployment.processes if "Traceback" in deployment.log(name)] == []


@pytest.fixture
def client(cluster, request):
    """Each test has a tenant, and so a chain, of its own."""
    tenant = f"t{abs(hash(request.node.name))}"
    eventually(lambda: not isinstance(attempt(cluster.seed, tenant=tenant), UnavailableError))
    with cluster.client(tenant=tenant) as client:
        eventually(lambda: not isinstance(attempt(client.answer, QUESTION), UnavailableError))
        yield client


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def attempt(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except UnavailableError as error:
        return error


@pytest.mark.parametrize("victim", [*SERVICES, "database"])
def test_a_kill_under_load_loses_no_answer_and_mends_itself(cluster, postgres, client, victim):
    with Load(client) as load:
        load.wait_for_answers()
        postgres.kill() if victim == "database" else cluster.kill(victim)
        eventually(lambda: len(load.errors) >= CALLERS)
        postgres.start() if victim == "database" else cluster.start(victim)
        load.wait_for_answers()
    assert {type(error) for error in load.errors} == {UnavailableError}
    culprit = cluster.address if victim == "gateway" else victim
    assert [error for error in load.errors if culprit not in str(error)] == []
    load.check_answers()


@pytest.mark.parametrize(("service", "number"), [("audit", signal.SIGTERM), ("critique", signal.SIGKILL)])
def test_callers_never_notice_one_of_two_replicas_going(cluster, client, service, number):
    cluster.start(spare := f"{service}-2")
    with Load(client) as load:
        # The gateway finds a replica within a second of its start.
        eventually(lambda: cluster.has_callers(spare))
        load.wait_for_answers()
        cluster.processes[spare].send_signal(number)
        cluster.processes[spare].wait()
        load.wait_for_answers()
    assert load.errors == []
    load.check_answers()


def test_a_critic_that_dies_while_judging_support_leaves_a_failure_and_no_answer(cluster, client, background):
    with cluster.holding("JudgeSupport") as reached:
        call = background(lambda: next(client.stream_answer(QUESTION)))
        reached()
        cluster.kill("critique")
        assert isinstance(call.exception(), UnavailableError)
    newest = client.audit.list_requests().requests[0]
    kinds = [
        logged.event.WhichOneof("payload") for logged in client.audit.get_request(newest.request_id).events
    ]
    assert ("failure" in kinds, "result" in kinds) == (True, False)


def test_a_service_that_hangs_costs_a_caller_no_more_than_its_deadline(cluster, client):
    cluster.processes["selection"].send_signal(signal.SIGSTOP)
    try:
        with cluster.client(1, tenant=client.scope.tenant) as hasty, pytest.raises(DeadlineError):
            hasty.answer(QUESTION)
    finally:
        cluster.processes["selection"].send_signal(signal.SIGCONT)
    assert client.answer(QUESTION).text == ANSWER


def test_sigterm_refuses_new_calls_and_finishes_those_in_flight(cluster, client, background):
    with cluster.holding("Generate") as reached:
        call = background(client.answer, QUESTION)
        reached()
        ending = background(cluster.stop, "gateway")
        eventually(lambda: health(cluster.ports["gateway"]) != "SERVING")
        with cluster.client() as late:
            eventually(lambda: isinstance(attempt(late.list_collections), UnavailableError))
        assert not ending.done()
    assert (call.result().text, ending.result()) == (ANSWER, 0)
    cluster.start("gateway")
    eventually(lambda: not isinstance(attempt(client.list_collections), UnavailableError))
    assert lost(client, [call.result()]) == []


@pytest.mark.parametrize("victim", ["retrieval", "database"])
def test_a_kill_during_a_batch_leaves_each_document_whole(cluster, postgres, client, background, victim):
    def batch(word, last):
        """The first document fills a write to the index, so it is switched before the second is embedded."""
        texts = {"long": f"The {word} limit is what this sentence of a long text states. " * 1000}
        texts["short"] = f"The {word} limit is {last}"
        return [DocumentInput(id=name, text=text) for name, text in texts.items()]

    def state():
        found = client.search("old new limit", limit=200) + client.search(f"limit is {last}")
        return {
            (entry.document_id, entry.version, entry.text.split()[1])
            for entry in found
            if "limit" in entry.text
        }

    last = "stuck"
    client.upsert(batch("old", last))
    with cluster.holding(last) as reached:
        call = background(client.upsert, batch("new", last))
        reached()
        postgres.kill() if victim == "database" else cluster.kill(victim)
    assert isinstance(call.exception(), UnavailableError)
    postgres.start() if victim == "database" else cluster.start(victim)
    eventually(lambda: not isinstance(attempt(state), UnavailableError))
    assert state() == {("long", 2, "new"), ("short", 1, "old")}
    client.upsert(batch("new", last))
    assert state() == {("long", 2, "new"), ("short", 2, "new")}
