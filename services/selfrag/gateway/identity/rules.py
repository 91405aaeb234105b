"""What each public method asks of its caller. One that is not listed is refused."""

from dataclasses import dataclass

from selfrag.v1.keys_pb2 import ROLE_ADMIN, ROLE_ASK, ROLE_INGEST, ROLE_REVIEW, Role


@dataclass(frozen=True)
class Rule:
    roles: tuple[Role.ValueType, ...]
    """Any one will do. With none, it is enough to be authenticated."""
    limited: bool = True
    """It counts towards the tenant's rate, and takes a place in the queue."""
    endless: bool = False
    """It may never end, so it takes no place in the queue, and is authenticated again for each message."""
    queue: str = ""
    """Calls that run the models and take about as long share a queue, which learns how long that is."""


_ASK, _INGEST, _REVIEW, _ADMIN = (Rule((role,)) for role in (ROLE_ASK, ROLE_INGEST, ROLE_REVIEW, ROLE_ADMIN))
_ANSWER = Rule((ROLE_ASK,), queue="answer")
_READ = Rule((ROLE_ASK, ROLE_REVIEW))
_LIST = Rule((ROLE_ASK, ROLE_INGEST, ROLE_REVIEW))
# A key that floods its tenant must not be able to hold off its own revocation.
_KEYS = Rule((ROLE_ADMIN,), limited=False)

_SERVICES = {
    "GatewayService": {
        "Answer": _ANSWER,
        "StreamAnswer": _ANSWER,
        "Verify": Rule((ROLE_ASK,), queue="verify"),
        "Judge": Rule((ROLE_ASK,), queue="judge"),
        "GetAnswer": _ASK,
        "SendFeedback": _ASK,
    },
    "ConversationService": {
        "CreateConversation": _ASK,
        "GetConversation": _ASK,
        "ListConversations": _ASK,
        "DeleteConversation": _ASK,
        "AddStatement": _ASK,
        "DeleteTurn": _ASK,
    },
    "DocumentService": {
        "UpsertDocuments": _INGEST,
        "DeleteDocuments": _INGEST,
        "Reindex": _INGEST,
        "GetDocument": _READ,
        "ListDocuments": _LIST,
        "ListCollections": _LIST,
        "Search": Rule((ROLE_ASK,), queue="search"),
    },
    "AuditService": {
        "ListRequests": _REVIEW,
        # Without the review role, the scope's reach is the caller's own requests.
        "GetRequest": _READ,
        "Export": _REVIEW,
        "Tail": Rule((ROLE_REVIEW,), endless=True),
        "AddReview": _REVIEW,
        "Replay": _REVIEW,
        "ListHolds": _REVIEW,
        "GetStatistics": _REVIEW,
        "GetStatus": _REVIEW,
        "Erase": _ADMIN,
        "PlaceHold": _ADMIN,
        "ReleaseHold": _ADMIN,
    },
    "KeyService": {
        "CreateKey": _KEYS,
        "ListKeys": _KEYS,
        "RevokeKey": _KEYS,
    },
    "IdentityService": {"GetIdentity": Rule((), limited=False)},
}

RULES = {
    f"/selfrag.v1.{service}/{method}": rule
    for service, methods in _SERVICES.items()
    for method, rule in methods.items()
}
