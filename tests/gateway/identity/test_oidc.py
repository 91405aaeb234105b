import asyncio
import ssl
import time
import uuid

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from selfrag import Client, InvalidInputError, PermissionDeniedError, UnauthenticatedError, UnavailableError
from selfrag.gateway.identity import oidc
from selfrag.runtime.settings.security import AuthSettings
from selfrag.v1.keys_pb2 import ROLE_ASK, ROLE_REVIEW
from tests.gateway.identity.callers import AUTH, frontends_at, holder, signed_in
from tests.gateway.identity.certificates import Authority
from tests.gateway.identity.issuer import AUDIENCE, issuing
from tests.support.scripted import Doc, Line, scripted_gateway


@pytest.fixture
def issuer():
    with issuing() as running:
        yield running


@pytest.fixture
def check(issuer):
    return checker(issuer.url)


def checker(url, **settings):
    return oidc.Issuer(
        AuthSettings(enabled=True, oidc_issuer=url, oidc_audience=AUDIENCE, **settings)
    ).authenticate


def test_a_token_asks_as_its_user_over_grpc_and_in_the_console(issuer, script, tmp_path):
    script.docs = [Doc("a.md", [Line("A fact.")])]
    auth = AUTH | {"oidc_issuer": issuer.url, "oidc_audience": AUDIENCE}
    token = issuer.token(groups=["staff"])
    with scripted_gateway(script, tmp_path, auth=auth) as gateway, Client(gateway, token=token) as ana:
        request_id = ana.answer("Why?").request_id
        for claims in ({"tenant": "other"}, {"end_user": "bo"}, {"groups": ["board"]}):
            with pytest.raises(PermissionDeniedError):
                ana.scoped(**claims).answer("Why?")
        admin = ana.with_token(issuer.token(sub="cy", roles=["selfrag.admin"]))
        scope = admin.audit.get_request(request_id).summary.scope
        assert (scope.caller, scope.end_user, scope.groups) == ("oidc:ana", "ana", ["staff"])
        assert holder(admin, "ask").keys.whoami().scope.tenant == "acme"
        with frontends_at(gateway) as url, signed_in(url, token) as web:
            assert "A fact." in web.get(f"/answers/{request_id}").text


def test_a_token_with_500_groups_is_accepted_every_time(issuer, script, tmp_path):
    groups = [str(uuid.UUID(int=number)) for number in range(500)]
    auth = AUTH | {"oidc_issuer": issuer.url, "oidc_audience": AUDIENCE}
    with (
        scripted_gateway(script, tmp_path, auth=auth) as gateway,
        Client(gateway, token=issuer.token(groups=groups)) as ana,
    ):
        assert all(sorted(ana.keys.whoami().scope.groups) == groups for _ in range(50))


async def test_a_token_whose_groups_were_left_out_is_refused_with_the_cause(issuer, check):
    with pytest.raises(UnauthenticatedError, match="left the groups out"):
        await check(issuer.token(_claim_names={"groups": "src1"}))


async def test_a_default_role_serves_an_issuer_that_sends_none(issuer, check):
    token = issuer.token(roles=None)
    assert (await check(token)).roles == set()
    assert (await checker(issuer.url, oidc_default_role="ask")(token)).roles == {ROLE_ASK}


@pytest.mark.parametrize("key_id", ["rsa", "ec"])
async def test_only_selfrags_own_role_names_count(issuer, check, key_id):
    principal = await check(issuer.token(key_id, roles=["admin", "selfrag.review", 7]))
    assert (principal.roles, principal.delegate, principal.all_tenants) == ({ROLE_REVIEW}, False, False)


async def test_claims_can_be_nested_or_named_by_url_and_the_tenant_fixed(issuer):
    claims = {"oidc_roles_claim": "realm.roles", "oidc_groups_claim": "https://a.example/groups"}
    check = checker(issuer.url, oidc_tenant="ours", oidc_user_claim="email", **claims)
    given = {"realm": {"roles": "openid selfrag.ask"}, "https://a.example/groups": "Board members"}
    found = await check(issuer.token(email="ana@a.example", roles=["selfrag.admin"], **given))
    assert (found.tenant, found.end_user, found.groups) == ("ours", "ana@a.example", ("Board members",))
    assert found.roles == {ROLE_ASK}


async def test_a_wrong_token_is_refused_with_its_cause(issuer, check):
    wrong = {
        "has expired": issuer.token(exp=time.time() - 120),
        "not yet valid": issuer.token(nbf=time.time() + 120),
        '"exp"': issuer.token(exp=None),
        '"aud"': issuer.token(aud=None),
        "Audience": issuer.token(aud="another-service"),
        "issuer": issuer.token(iss=issuer.url + "2"),
        "'tenant' claim": issuer.token(tenant=None),
        "is a string": issuer.token(tenant=["acme", "other"]),
        "signature is wrong": issuer.token(key=ec.generate_private_key(ec.SECP256R1())),
        "a key of the issuer's": issuer.token("unheard-of"),
        "must be signed": issuer.token(algorithm="none", key=""),
        "RSA, ECDSA": issuer.token(algorithm="HS256", key="a shared secret of thirty-two bytes"),
        "is refused": issuer.token("rsa", algorithm="ES256", key=issuer.keys["ec"][1]),
        "well-formed": "not-a-token",
    }
    for cause, token in wrong.items():
        with pytest.raises(UnauthenticatedError, match=cause) as raised:
            await check(token)
        assert token not in str(raised.value)


async def test_keys_are_fetched_once_and_unknown_ones_do_not_hammer_the_issuer(issuer, check, monkeypatch):
    monkeypatch.setattr(oidc, "PAUSE_SECONDS", 600)
    await asyncio.gather(*(check(issuer.token()) for _ in range(20)))
    for number in range(5):
        with pytest.raises(UnauthenticatedError):
            await check(issuer.token(f"unknown-{number}"))
    assert issuer.fetches == 1


async def test_a_new_key_is_found_and_a_withdrawn_one_lapses(issuer, check, monkeypatch):
    monkeypatch.setattr(oidc, "PAUSE_SECONDS", 0)
    await check(old := issuer.token("rsa"))
    issuer.add("next")
    await check(issuer.token("next"))
    del issuer.keys["rsa"]
    await check(old)
    monkeypatch.setattr(oidc, "FRESH_SECONDS", 0)
    with pytest.raises(UnauthenticatedError):
        await check(old)


async def test_an_outage_is_outlasted_for_a_while_and_then_refuses_everybody(issuer, check, monkeypatch):
    monkeypatch.setattr(oidc, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(oidc, "FRESH_SECONDS", 0)
    await check(issuer.token())
    issuer.down = True
    await check(issuer.token())
    with monkeypatch.context() as later, pytest.raises(UnavailableError):
        later.setattr(oidc, "USABLE_SECONDS", 0)
        await check(issuer.token())
    issuer.down = False
    await check(issuer.token())


@pytest.mark.parametrize(
    "change", [{"issuer": "http://127.0.0.1/other"}, {"jwks_uri": "keys"}, {"jwks_uri": 7}]
)
async def test_a_wrong_discovery_document_admits_nobody(issuer, check, change):
    issuer.discovery |= change
    with pytest.raises(UnavailableError):
        await check(issuer.token())
    assert issuer.fetches == 0


async def test_the_issuers_certificate_is_checked(tmp_path):
    authority, tls = Authority(tmp_path, "ca"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("issuer"))
    with issuing(tls) as issuer:
        assert (await checker(issuer.url, oidc_ca_file=authority.file)(issuer.token())).end_user == "ana"
        with pytest.raises(UnavailableError):
            await checker(issuer.url)(issuer.token())


@pytest.mark.parametrize("url", ["http://issuer.invalid", "issuer.invalid", "https://", "https://["])
def test_an_issuer_without_https_is_refused_at_the_start(url):
    with pytest.raises(InvalidInputError, match="https URL"):
        checker(url)
