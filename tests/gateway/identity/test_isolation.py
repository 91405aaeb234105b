"""Every RPC and HTTP route, as the owner, a neighbouring tenant, a stranger and each role sees it.

The neighbour has the strongest key that a tenant can hold, knows all of the owner's ids, and claims the
same end user, groups and collection. The owner's data all holds SECRET.
"""

import secrets
from types import SimpleNamespace

import grpc
import httpx2
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from starlette.routing import Mount

from selfrag.frontends.server import http_app
from selfrag.gateway.identity.rules import RULES
from selfrag.runtime.settings import Settings
from selfrag.v1.events_pb2 import Target
from tests.gateway.identity.callers import AUTH, create, store

SECRET = "zanzibar"
CLAIMS = {"end_user": "ana", "groups": ["staff"]}
OK, NOT_FOUND = "OK", "NOT_FOUND"
READERS, ALL = "ask review", "ask ingest review"


def rpcs(ids):
    """For each: the roles besides admin that may call it, what the neighbour gets, and the request."""
    asked = {"question": "What is the word?", "idempotency_key": "once", "explain": True}
    asked["strategy"] = "STRATEGY_SELF_RAG"
    request, conversation = {"request_id": ids.request}, {"conversation_id": ids.conversation}
    return {
        "Answer": ("ask", OK, asked),
        "StreamAnswer": ("ask", OK, asked),
        "Verify": ("ask", OK, {"text": "The word is known."}),
        "Judge": ("ask", OK, {"group": "GROUP_RETRIEVE", "question": "Why?"}),
        "GetAnswer": ("ask", NOT_FOUND, request | {"explain": True}),
        "SendFeedback": ("ask", NOT_FOUND, request | {"feedback": {"comment": "Fine."}}),
        "CreateConversation": ("ask", OK, {}),
        "GetConversation": ("ask", NOT_FOUND, {"id": ids.conversation}),
        "ListConversations": ("ask", OK, {}),
        "AddStatement": ("ask", NOT_FOUND, conversation | {"text": "I moved."}),
        "DeleteTurn": ("ask", NOT_FOUND, conversation | {"request_id": ids.turn}),
        "DeleteConversation": ("ask", NOT_FOUND, {"id": ids.conversation}),
        "Search": ("ask", OK, {"queries": ["the word"]}),
        "GetDocument": (READERS, NOT_FOUND, {"id": "a.md", "version": 1}),
        "ListDocuments": (ALL, OK, {}),
        "ListCollections": (ALL, OK, {}),
        "UpsertDocuments": ("ingest", OK, {"documents": [{"id": "a.md", "text": "Other words."}]}),
        "DeleteDocuments": ("ingest", OK, {"ids": ["a.md"]}),
        "Reindex": ("ingest", OK, {}),
        "ListRequests": ("review", OK, {"filter": {"end_user": "ana"}}),
        "GetRequest": (READERS, NOT_FOUND, request),
        "Export": ("review", OK, {}),
        "Tail": ("review", OK, {"last": 1000}),
        "AddReview": ("review", NOT_FOUND, request | {"review": {"verdict": "REVIEW_VERDICT_APPROVED"}}),
        "Replay": ("review", OK, {}),
        "ListHolds": ("review", OK, {}),
        "GetStatistics": ("review", OK, {}),
        "GetStatus": ("review", OK, {}),
        "Erase": ("", NOT_FOUND, {"target": request}),
        "PlaceHold": ("", NOT_FOUND, {"target": request, "reason": "A dispute."}),
        "ReleaseHold": ("", NOT_FOUND, {"id": ids.hold}),
        "CreateKey": ("", OK, {"key": {"name": "new", "roles": ["ROLE_ASK"]}}),
        "ListKeys": ("", OK, {}),
        "GetIdentity": (ALL, OK, {}),
        "RevokeKey": ("", NOT_FOUND, {"id": ids.key}),
    }


def routes(ids):
    """For each: what the neighbour gets, and the form or body."""
    chat = {"model": "default", "user": "ana", "messages": [{"role": "user", "content": "What is the word?"}]}
    target = {"kind": "request_id", "name": ids.request, "reason": "A dispute.", "nonce": "1"}
    return {
        "GET /": (200, None),
        "POST /answers": (200, {"question": "What is the word?"}),
        "GET /answers/{request_id}": (404, None),
        "POST /answers/{request_id}/feedback": (404, {"rating": "helpful"}),
        "GET /requests": (200, None),
        "GET /export": (200, None),
        "GET /requests/{request_id}": (404, None),
        "GET /requests/{request_id}/sources/{number}": (404, None),
        "POST /requests/{request_id}/review": (404, {"verdict": "approved"}),
        "GET /queue": (200, None),
        "GET /overview": (200, None),
        "GET /unanswered": (200, None),
        "GET /conversations": (200, None),
        "GET /conversations/{conversation_id}": (404, None),
        "GET /documents": (200, None),
        "GET /documents/view": (404, {"id": "a.md"}),
        "POST /documents": (400, None),
        "GET /compliance": (200, None),
        "POST /compliance/transcript": (200, {"party": "user", "customer": "ana"}),
        "POST /compliance/preview": (404, target),
        "POST /compliance/replay": (200, None),
        "POST /compliance/check": (200, None),
        "POST /compliance/hold": (404, target),
        "POST /compliance/release": (404, {"hold": ids.hold, "nonce": "1"}),
        "POST /compliance/erase": (400, target | {"tenant": ids.tenant}),
        "POST /documents/delete": (404, {"id": "a.md"}),
        "GET /identity": (200, None),
        "POST /identity": (403, {"tenant": ids.tenant}),
        "POST /sign-in": (401, {"token": ids.key}),
        "POST /v1/chat/completions": (200, chat),
        "GET /v1/models": (200, None),
        "GET /v1/models/{name}": (404, None),
    }


# These hold nothing of any tenant's.
OPEN_ROUTES = {"POST /sign-out", "/static"}
# For all but these, the owner's own reply shows whose it is, which proves that a leak would be noticed.
SILENT_RPCS = {"Judge", "CreateConversation", "AddStatement", "DeleteTurn", "DeleteConversation", "Reindex"}
SILENT_RPCS |= {"UpsertDocuments", "DeleteDocuments", "GetStatistics", "Erase"}
# The owner's own hold would refuse the erasure, and the upload has no file.
SILENT_ROUTES = {"POST /sign-in", "POST /compliance/erase", "POST /documents"}


class Names(SimpleNamespace):
    def __getattr__(self, name):
        return name


def furnish(deployment):
    """A new tenant with something of every kind."""
    tenant = f"t{secrets.token_hex(4)}"
    root = deployment.root.scoped(tenant=tenant)
    key = create(root, "admin", name=SECRET, delegate=True)
    client = root.with_token(key.secret).scoped(**CLAIMS)
    store(client, deployment.script, "a.md", SECRET, allowed_groups=["staff"])
    store(client.scoped(collection=SECRET), deployment.script, "a.md", SECRET)
    request = client.answer("What is the word?", idempotency_key="once").request_id
    client.send_feedback(request, helpful=False)
    conversation = client.conversations.create().id
    return SimpleNamespace(
        tenant=tenant,
        client=client,
        secret=key.secret,
        key=key.key.id,
        request=request,
        conversation=conversation,
        turn=client.conversations.tell(conversation, f"My word is {SECRET}."),
        hold=client.audit.place_hold(Target(subject="somebody"), SECRET).id,
    )


@pytest.fixture(scope="module")
def owner(deployment):
    return furnish(deployment)


@pytest.fixture(scope="module")
def public(deployment):
    """Whatever the gateway says that it serves."""
    with grpc.insecure_channel(deployment.gateway) as channel:
        names = ProtoReflectionDescriptorDatabase(channel).get_services()
        services = [
            descriptor_pool.Default().FindServiceByName(n) for n in names if not n.startswith("grpc.")
        ]
        methods = {method.name: method for service in services for method in service.methods}

        def call(name, fields, token, **scope):
            method = methods[name]
            request = message_factory.GetMessageClass(method.input_type)(scope=CLAIMS | scope, **fields)
            parse = message_factory.GetMessageClass(method.output_type).FromString
            send = channel.unary_stream(path(method), type(request).SerializeToString, parse)
            headers = [("authorization", f"Bearer {token}")] if token else []
            try:
                return OK, str(list(send(request, metadata=headers, timeout=60)))
            except grpc.RpcError as error:
                return error.code().name, error.details()

        yield SimpleNamespace(methods=methods, call=call)


def path(method):
    return f"/{method.containing_service.full_name}/{method.name}"


def leaks(reply, owner, sent=""):
    """A refusal may repeat what was sent."""
    marks = SECRET, owner.tenant, owner.request, owner.conversation
    return [mark for mark in marks if mark in reply and mark not in sent]


def state(owner):
    """Every change is on the record, and these calls are not."""
    client = owner.client
    return client.audit.status(), list(client.list_documents()), client.list_collections(), client.keys.list()


def test_the_rules_and_these_tests_cover_every_rpc(public):
    assert set(RULES) == {path(method) for method in public.methods.values()}
    assert set(rpcs(Names())) == set(public.methods)


def test_these_tests_cover_every_route(deployment):
    def walk(app, prefix):
        while not hasattr(app, "routes"):
            if not (app := getattr(app, "app", None)):
                yield prefix
                return
        for route in app.routes:
            if isinstance(route, Mount):
                yield from walk(route.app, prefix + route.path)
            else:
                yield from (f"{method} {prefix}{route.path}" for method in route.methods - {"HEAD"})

    assert set(walk(http_app(Settings(auth=AUTH), deployment.root), "")) == {*routes(Names()), *OPEN_ROUTES}


@pytest.mark.parametrize("name", rpcs(Names()))
def test_an_rpc_shows_and_changes_nothing_of_another_tenant(public, owner, root, name):
    _, expected, fields = rpcs(owner)[name]
    neighbour, before = create(root, "admin", delegate=True).secret, state(owner)

    assert public.call(name, fields, None, tenant=owner.tenant)[0] == "UNAUTHENTICATED"
    assert public.call(name, fields, neighbour, tenant=owner.tenant)[0] == "PERMISSION_DENIED"
    status, reply = public.call(name, fields, neighbour)
    assert status == expected, reply
    assert leaks(reply, owner, sent=str(fields)) == []
    assert name != "GetStatistics" or "questions" not in reply
    assert state(owner) == before


@pytest.mark.parametrize("name", ["Answer", "StreamAnswer"])
def test_another_tenants_conversation_cannot_be_continued(public, owner, root, name):
    fields = {"question": "What is my word?", "conversation_id": owner.conversation}
    assert public.call(name, fields, create(root, "admin", delegate=True).secret)[0] == NOT_FOUND


def test_the_owner_gets_what_the_neighbour_does_not(deployment, public):
    owner = furnish(deployment)
    # The table is in an order in which each call leaves what the later ones need.
    for name, (_, _, fields) in rpcs(owner).items():
        status, reply = public.call(name, fields, owner.secret)
        assert status == OK, (name, reply)
        assert name in SILENT_RPCS or leaks(reply, owner), name


@pytest.mark.parametrize("role", ["ask", "ingest", "review"])
def test_a_role_opens_its_own_rpcs_and_no_others(public, owner, root, role):
    secret = create(root, role, delegate=True).secret
    table = rpcs(owner)
    opened = {
        name
        for name, (*_, fields) in table.items()
        if public.call(name, fields, secret)[0] != "PERMISSION_DENIED"
    }
    assert opened == {name for name, (roles, *_) in table.items() if role in roles.split()}


def test_a_method_with_no_rule_is_refused_even_to_the_operator(public, owner, monkeypatch):
    monkeypatch.delitem(RULES, "/selfrag.v1.DocumentService/Search")
    assert public.call("Search", {"queries": ["x"]}, AUTH["root_key"])[0] == "PERMISSION_DENIED"


def visit(deployment, owner, route, token, tenant=""):
    method, template = route.split()
    url = deployment.url + template.format(
        request_id=owner.request, conversation_id=owner.conversation, number=1, name=SECRET
    )
    body = {"params" if method == "GET" else "json" if "/v1/" in route else "data": routes(owner)[route][1]}
    headers = {"Selfrag-Tenant": tenant, "Selfrag-Groups": "staff"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    cookies = {"selfrag_identity": f"tenant={tenant}&name=ana&group=staff"}
    with httpx2.Client(headers=headers, cookies=cookies, trust_env=False, timeout=60) as http:
        return http.request(method, url, follow_redirects=True, **body)


@pytest.mark.parametrize("route", routes(Names()))
def test_a_route_shows_and_changes_nothing_of_another_tenant(deployment, owner, root, route):
    neighbour, before = create(root, "admin", delegate=True).secret, state(owner)
    expected, _ = routes(owner)[route]

    stranger = visit(deployment, owner, route, None, owner.tenant)
    claiming = visit(deployment, owner, route, neighbour, owner.tenant)
    own = visit(deployment, owner, route, neighbour)
    assert (stranger.status_code, own.status_code) == (401, expected)
    # The console sets aside a cookie's claims that the key may not make.
    assert claiming.status_code == (403 if "/v1/" in route else expected)
    for response in (stranger, claiming, own):
        sent = str(response.request.url) + response.request.read().decode()
        assert leaks(response.text, owner, sent) == []
    assert state(owner) == before


def test_the_owner_is_shown_what_the_neighbour_is_not(deployment):
    owner = furnish(deployment)
    for route in routes(owner):
        if route not in SILENT_ROUTES:
            response = visit(deployment, owner, route, owner.secret)
            assert (response.status_code, bool(leaks(response.text, owner))) == (200, True), route
