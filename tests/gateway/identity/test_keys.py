import asyncio
import json
import time
from contextlib import closing

import pytest
from click.testing import CliRunner

from selfrag import Client, InvalidInputError, NotFoundError, PermissionDeniedError, UnauthenticatedError
from selfrag.errors import OverloadedError, PreconditionError
from selfrag.frontends.cli import selfrag
from selfrag.gateway.identity.authentication import KeyCache
from selfrag.record.proof import verify_export
from selfrag.record.signatures import from_pem
from selfrag.runtime.api_keys import digest, new_key
from selfrag.runtime.key_file import KeyFile
from selfrag.runtime.settings import load_settings
from selfrag.v1.key_lookup_pb2 import FindKeyResponse
from tests.finetune.curating import Curation
from tests.gateway.identity.callers import AUTH, ROOT, create, holder, store
from tests.support.scripted import scripted_gateway


def until_refused(client):
    deadline = time.monotonic() + 60
    with pytest.raises(UnauthenticatedError) as raised:
        while time.monotonic() < deadline:
            client.keys.whoami()
            time.sleep(0.05)
    return str(raised.value)


def test_a_keys_life_is_on_the_record_and_its_secret_is_nowhere(deployment, root):
    made = create(root, "ask", name="the app", end_user="ana", groups=["staff"])
    app = root.with_token(made.secret)
    request_id = app.answer("Why?").request_id
    assert root.audit.get_request(request_id).summary.scope.caller == f"key:{made.key.id}"

    revoked = root.keys.revoke(made.key.id).key
    with pytest.raises(UnauthenticatedError, match="revoked"):
        app.answer("Why?")
    assert root.keys.list() == [root.keys.revoke(made.key.id).key] == [revoked]
    assert (revoked.end_user, revoked.groups) == ("", [])
    events = [logged.event for logged in root.audit.tail(100) if logged.event.HasField("api_key")]
    assert [(event.api_key, event.scope.caller) for event in events] == [
        (made.key, "root"),
        (revoked, "root"),
    ]
    lines = list(root.audit.export())
    verify_export(lines, from_pem(root.audit.status().public_keys))
    stored = b"".join(file.read_bytes() for file in deployment.folder.glob("audit.db*"))
    assert digest(made.secret).encode() in stored
    assert made.secret.encode() not in stored + "".join(lines).encode()


@pytest.mark.slow
def test_another_gateway_on_postgresql_drops_a_revoked_key(script, tmp_path, postgres_url):
    settings = {"auth": AUTH | {"cache_seconds": 0.2}, "database_url": postgres_url}
    KeyFile(keys_file := tmp_path / "keys.json").create()
    settings["audit"] = {"keys_file": keys_file}
    with (
        scripted_gateway(script, tmp_path, **settings) as first,
        scripted_gateway(script, tmp_path, **settings) as second,
        Client(first, token=ROOT) as root,
    ):
        made = create(root, "review")
        with Client(second, token=made.secret) as reviewer:
            assert not reviewer.audit.list_requests().requests
            root.keys.revoke(made.key.id)
            assert until_refused(reviewer) == "the API key was revoked"


def test_revocation_ends_a_stream_that_follows_the_log(root):
    made = create(root, "review")
    with closing(root.with_token(made.secret).audit.tail(1, follow=True)) as events:
        next(events)
        root.keys.revoke(made.key.id)
        with pytest.raises(UnauthenticatedError):
            next(events)


def test_a_key_expires_even_in_the_cache(root):
    made = create(root, "ask", expire_time={"seconds": int(time.time()) + 5})
    assert until_refused(root.with_token(made.secret)) == "the API key has expired"


@pytest.mark.parametrize(
    "token", [None, "wrong", pytest.param(new_key()[1], id="unknown"), ROOT[:-1], "two words", "clé"]
)
def test_a_missing_or_wrong_key_is_refused_without_being_repeated(root, token):
    with pytest.raises(UnauthenticatedError) as raised:
        root.with_token(token).list_collections()
    assert str(token) not in str(raised.value)


def test_without_authentication_a_token_is_ignored_and_no_key_is_made(client):
    assert not client.with_token("anything").keys.whoami().authenticated
    with pytest.raises(PreconditionError, match="SELFRAG_AUTH__ENABLED"):
        create(client, "admin")


def test_the_finetune_consumer_learns_with_a_key_of_its_own(deployment, root, tmp_path):
    store(root, deployment.script, "a.md", "commonplace")
    holder(root, "ask").answer("Why?")
    store(root, deployment.script, "b.md", "closed", allowed_groups=["staff"])
    holder(root, "ask", groups=["staff"]).answer("And why?")
    curation = Curation(holder(root, "ask", "review", delegate=True), tmp_path)
    curation.finetune["supported_share"] = 1
    curation.run()
    assert [row["instruction"] for row in curation.export(tenant=root.scope.tenant)] == ["Why?"]


def test_only_a_delegate_speaks_for_others(root):
    ana = holder(root, "admin", end_user="ana", groups=["staff", "legal"])
    assert ana.keys.whoami().scope.groups == ["staff", "legal"]
    assert ana.scoped(end_user="ana", groups=["legal"]).keys.whoami().scope.groups == ["legal"]
    for claims in ({"end_user": "bo"}, {"groups": ["legal", "board"]}):
        with pytest.raises(PermissionDeniedError, match="--delegate"):
            ana.scoped(**claims).search("x")
    scope = holder(root, "ask", delegate=True).scoped(end_user="bo", groups=["board"]).keys.whoami().scope
    assert (scope.tenant, scope.end_user, scope.groups) == (root.scope.tenant, "bo", ["board"])


def test_keys_with_no_end_user_share_no_answers(root):
    request_id = holder(root, "ask").answer("Why?").request_id
    with pytest.raises(NotFoundError):
        holder(root, "ask").get_answer(request_id)


def test_an_asker_cannot_keep_a_question_out_of_review(root):
    with pytest.raises(PermissionDeniedError, match="review role"):
        holder(root, "ask").scoped(purpose="PURPOSE_FINETUNE").answer("Why?")


def test_a_tenants_admin_cannot_touch_a_key_for_all_tenants(root):
    everywhere, admin = create(root, "review", all_tenants=True), holder(root, "admin")
    assert root.with_token(everywhere.secret).scoped(tenant="other").keys.whoami().scope.tenant == "other"
    assert everywhere.key not in admin.keys.list()
    with pytest.raises(PermissionDeniedError):
        admin.keys.revoke(everywhere.key.id)
    with pytest.raises(PermissionDeniedError):
        create(admin, "ask", all_tenants=True)


@pytest.mark.parametrize(
    ("roles", "fields", "words"),
    [
        ((), {}, "roles"),
        (("unspecified",), {}, "roles"),
        (("ask",), {"name": " "}, "name"),
        (("ask",), {"delegate": True, "groups": ["staff"]}, "has none itself"),
        (("ask",), {"expire_time": {"seconds": 1}}, "future"),
        (("ask",), {"groups": ["g"] * 501}, "limit is 500"),
    ],
)
def test_a_senseless_key_is_refused(root, roles, fields, words):
    with pytest.raises(InvalidInputError, match=words):
        create(root, *roles, **fields)


@pytest.mark.parametrize(
    "auth",
    [{"root_key": ROOT}, {"enabled": True, "root_key": "short"}, AUTH | {"oidc_issuer": "https://a.invalid"}],
)
def test_half_configured_authentication_is_refused(auth):
    with pytest.raises(InvalidInputError, match="SELFRAG_AUTH") as raised:
        load_settings(auth=auth)
    assert ROOT not in str(raised.value)


async def test_lookups_are_shared_bounded_and_never_outlive_a_revocation():
    asked, answer = [], asyncio.Event()

    async def find(request, **_options):
        asked.append(request.digest)
        await answer.wait()
        return FindKeyResponse(key={"id": request.digest})

    cache = KeyCache(find, 300)
    waiting = asyncio.gather(*(cache.get(str(number % 128)) for number in range(400)))
    while len(asked) < 128:  # noqa: ASYNC110
        await asyncio.sleep(0)
    with pytest.raises(OverloadedError):
        await cache.get("one more")
    cache.clear()
    answer.set()
    await waiting
    await cache.get("0"), await cache.get("0")
    assert asked[128:] == ["0"]


def test_the_commands_make_use_list_and_revoke_a_key(deployment, root):
    def run(command, token):
        variables = {"SELFRAG_SERVER": deployment.gateway, "SELFRAG_TOKEN": token}
        return CliRunner().invoke(selfrag, command.split(), env=variables, catch_exceptions=False).stdout

    store(root, deployment.script, "a.md", "closed", allowed_groups=["staff"])
    admin = run(f"keys create ops --role admin --tenant {root.scope.tenant}", ROOT)
    made = json.loads(run("keys create ana --role ask --user ana --group staff --days 30 --json", admin))
    assert "user:   ana\ngroups: staff\nrights: ask\n" in run("keys whoami", made["secret"])
    assert "It is closed." in run("ask Why?", made["secret"])
    assert run("keys list", admin).splitlines()[2].split()[:4] == [made["key"]["id"], "ana", "ask", "until"]
    with pytest.raises(NotFoundError) as raised:
        run(f"keys revoke {made['secret']}", admin)
    assert made["secret"][-64:-32] not in str(raised.value)
    assert run(f"keys revoke {made['key']['id']}", admin) == f"revoked {made['key']['id']} (ana)\n"
    assert root.scope.tenant in run("audit verify --json", admin)


def test_with_no_server_the_root_key_opens_the_data_folder(tmp_path):
    variables = {
        "SELFRAG_DATA_DIR": str(tmp_path),
        "SELFRAG_AUTH__ENABLED": "1",
        "SELFRAG_AUTH__ROOT_KEY": ROOT,
    }
    made = CliRunner().invoke(selfrag, ["keys", "create", "first", "--role", "admin"], env=variables)
    assert made.stdout.startswith("srk_")
