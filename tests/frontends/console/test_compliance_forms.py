import pytest

from tests.frontends.browsing import store
from tests.frontends.console.test_overview import tamper


@pytest.mark.parametrize(
    ("statement", "in_check"),
    [
        ("UPDATE audit_records SET body = '{}' WHERE sequence = {step}", "was edited"),
        ("DELETE FROM audit_texts WHERE sequence = {result}", "has lost its text"),
    ],
)
def test_tampering_is_named_by_the_check_and_the_transcript(
    web, client, script, deployment, tenant, statement, in_check
):
    store(client, script)
    result = client.scoped(subject="ada").answer("Why?").receipt.sequence
    statement = statement.replace("{step}", str(result - 2)).replace("{result}", str(result))
    tamper(deployment, statement + " AND tenant = ?", tenant)
    assert in_check in web.post("/compliance/check").alert
    assert "is not proved" in web.post("/compliance/transcript", party="subject", customer="ada").text


def test_a_document_is_erased_in_its_own_collection_and_the_previewed_tenant(web, client, script, tenant):
    store(client.scoped(collection="hr"), script)
    target = {"kind": "document_id", "name": "a.md", "collection": "hr"}
    assert "tenant is now" in web.post("/compliance/erase", nonce="1", tenant="another", **target).alert
    certificate = web.submit(web.post("/compliance/preview", **target), "/erase")
    assert {"Collection": "hr", "Stored versions": "1"}.items() <= certificate.facts.items()
    assert "nothing to erase" in web.post("/compliance/preview", **target).text


@pytest.mark.parametrize("path", ["transcript", "hold", "release", "preview", "erase"])
def test_an_empty_form_is_refused(web, path):
    assert web.post(f"/compliance/{path}").status == 400
