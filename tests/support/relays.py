"""What the tests of the relay and of its topic share."""

from selfrag.client.topic_proof import verify_topic
from selfrag.record.signatures import from_pem
from selfrag.v1.receipt_pb2 import Receipt


def settled(deployment, topic, tenant="default"):
    """Return the topic's envelopes, once everything that is in the log now has been signed for there."""
    return topic.wait_for(deployment.client.scoped(tenant=tenant).audit.status().head.sequence, tenant)


def events(envelopes):
    found = (envelope for envelope in envelopes if not envelope["type"].endswith(".checkpoint"))
    return sorted(found, key=lambda event: (event["tenant"], event["data"]["sequence"]))


def proved(deployment, topic, receipts=(), tenant="default"):
    keys = from_pem(deployment.audit.status().public_keys)
    return verify_topic(topic.settings, tenant, keys, [as_json(receipt) for receipt in receipts])


def as_json(receipt):
    return {field.name: getattr(receipt, field.name) for field in Receipt.DESCRIPTOR.fields}


def relay_log(caplog):
    sources = "selfrag.audit.relay", "selfrag.audit.publisher"
    return [record.getMessage() for record in caplog.records if record.name.startswith(sources)]
