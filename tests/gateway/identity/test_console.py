import pytest

from selfrag.frontends.address import console_address
from selfrag.runtime.settings import Settings
from tests.frontends.browsing import browsing
from tests.gateway.identity.callers import AUTH, ROOT, create, frontends_at, holder, signed_in, store


def test_an_asker_signs_in_asks_opens_the_source_rates_and_signs_out(deployment, root):
    store(root, deployment.script, "a.md", "closed", allowed_groups=["staff"])
    secret = create(root, "ask", end_user="ana", groups=["staff"]).secret
    with browsing(deployment.url) as web:
        sign_in = web.get("/")
        assert (sign_in.status, sign_in.alert, sign_in.texts("//nav/a")) == (401, "", [])
        assert web.submit(sign_in, "/sign-in", token=secret).texts("//nav/a") == ["Ask"]
        answer = web.ask()
        assert (
            "The word is closed." in web.get(answer.find("//a[contains(@href, '/sources/')]/@href")[0]).text
        )
        assert "as helpful" in web.submit(answer, "/feedback", rating="helpful").text
        assert not web.get(answer.link("How it was decided")).find("//form[@class='review']")
        assert (web.get("/queue").status, web.post("/identity", name="bo").status) == (403, 403)
        me = web.get("/identity")
        assert me.facts == {"Tenant": root.scope.tenant, "Name": "ana", "Groups": "staff", "Roles": "ask"}
        assert secret not in me.response.text and not me.find("//input")
        assert web.submit(me, "/sign-out").status == 401
        assert not web.http.cookies


def test_a_review_is_recorded_under_the_keys_user_whatever_the_form_says(deployment, root):
    request_id = holder(root, "ask").answer("Why?").request_id
    with signed_in(deployment.url, create(root, "review", end_user="cy").secret) as web:
        assert web.post(f"/requests/{request_id}/review", verdict="approved", reviewer="bo").status == 200
    [review] = [
        logged.event
        for logged in root.audit.get_request(request_id).events
        if logged.event.HasField("review")
    ]
    assert review.scope.end_user == "cy"


def test_the_operator_can_change_tenant(deployment, root):
    with signed_in(deployment.url, ROOT) as web:
        web.submit(web.get("/identity"), "/identity", tenant=root.scope.tenant)
        assert web.get("/identity").facts["Tenant"] == root.scope.tenant


def test_a_revoked_key_is_asked_to_sign_in_again_and_returns_to_its_page(deployment, root):
    first, second = (create(root, "review") for _ in range(2))
    with signed_in(deployment.url, first.secret) as web:
        root.keys.revoke(first.key.id)
        sign_in = web.get("/requests", user="ana")
        assert (sign_in.status, "revoked" in sign_in.alert) == (401, True)
        again = web.submit(sign_in, "/sign-in", token="mistyped")
        assert again.status == 401 and "mistyped" not in again.response.text
        page = web.submit(again, "/sign-in", token=second.secret)
        assert page.response.url.raw_path == b"/requests?user=ana"


@pytest.mark.parametrize("target", ["//a.invalid", "/\\a.invalid", "https://a.invalid", "/\t/a.invalid"])
def test_signing_in_leads_to_no_other_site(deployment, target):
    with browsing(deployment.url) as web:
        response = web.http.post("/sign-in", data={"token": ROOT, "next": target}, follow_redirects=False)
    assert response.headers["location"] == "/"
    cookie = response.headers.get_list("set-cookie")[-1]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie


def test_another_site_cannot_use_the_cookie_and_the_api_ignores_it(deployment):
    with signed_in(deployment.url, ROOT) as web:
        foreign = {"Sec-Fetch-Site": "cross-site"}
        assert web.http.post("/sign-out", headers=foreign).status_code == 403
        assert web.http.get("/v1/models").status_code == 401
        bearer = {"Authorization": f"Bearer {ROOT}"}
        assert web.http.get("/v1/models", headers=foreign | bearer).status_code == 200
        assert web.http.get("/v1/models", headers=bearer | {"Host": "a.invalid"}).status_code == 421


def test_the_api_is_served_without_the_console(deployment):
    with frontends_at(deployment.gateway, {"enabled": False}) as url, browsing(url) as web:
        web.http.headers["Authorization"] = f"Bearer {ROOT}"
        assert [web.http.get(path).status_code for path in ("/v1/models", "/")] == [200, 404]


def test_a_console_with_sign_in_may_leave_loopback():
    assert console_address(Settings(auth=AUTH, console={"listen": "0.0.0.0:81"})) == ("0.0.0.0", 81)
