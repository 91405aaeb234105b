"""The Python client."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Any, Self, TypedDict, Unpack

from selfrag.client.audit import AuditClient
from selfrag.client.connection import Connection, Stream, as_policy
from selfrag.client.conversations import ConversationClient
from selfrag.client.keys import KeyClient
from selfrag.errors import InvalidInputError
from selfrag.v1 import documents_pb2 as documents
from selfrag.v1 import gateway_pb2 as gateway
from selfrag.v1.documents_pb2_grpc import DocumentServiceStub
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from selfrag.v1.passage_pb2 import Filter, Passage
from selfrag.v1.policy_pb2 import STRATEGY_INSTRUCT_RAG, STRATEGY_PLAIN, STRATEGY_SELF_RAG, Policy, Strategy
from selfrag.v1.question_pb2 import Turn
from selfrag.v1.receipt_pb2 import Receipt
from selfrag.v1.reflection_pb2 import Group
from selfrag.v1.scope_pb2 import Scope

Where = Mapping[str, str | Sequence[str]] | Filter


class ScopeOptions(TypedDict, total=False):
    """The fields of `selfrag.v1.Scope`."""

    tenant: str
    collection: str
    end_user: str
    groups: Sequence[str]
    subject: str
    labels: Mapping[str, str]
    purpose: str


class AnswerOptions(TypedDict, total=False):
    history: Sequence[Turn]
    conversation_id: str
    """In place of `history`: a conversation that the platform keeps."""
    choices: Sequence[str]
    instructions: str
    """The tone and format to answer in. Only a generator that drafts reads them."""
    policy: str | Policy
    """A preset's name, or a policy."""
    where: Where
    """Metadata that a document must have: for each key, a value or any of several. Or a whole `Filter`."""
    as_of: date | str
    """Answer from the documents that were in force on that day."""
    plain: bool
    rationale: bool
    """InstructRAG: the model explains how the documents give the answer."""
    explain: bool
    idempotency_key: str
    """Makes retries safe: the same request with the same key gets the recorded answer."""


class Client:
    """Calls a selfrag gateway. It is safe to share between threads, and raises `SelfRagError`s.

    `token` is an API key or an OIDC token. An address that starts with `grpcs://` is reached over TLS, and
    so is any address once `ca_file` names the authority to trust in place of the public ones.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        ca_file: str | PathLike[str] | None = None,
        timeout: float | None = 300,
        **scope: Unpack[ScopeOptions],
    ) -> None:
        self._scope = scope
        self._connection = Connection(address, timeout, ca_file).with_token(token)
        self._gateway = GatewayServiceStub(self._connection.channel)
        self._documents = DocumentServiceStub(self._connection.channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.channel.close()

    @property
    def scope(self) -> Scope:
        fields: Any = self._scope
        return Scope(**fields)

    @property
    def audit(self) -> AuditClient:
        """Reviewers' calls. The scope's end user names the reviewer."""
        return AuditClient(self._connection, self.scope)

    @property
    def conversations(self) -> ConversationClient:
        """The conversations of the scope's end user."""
        return ConversationClient(self._connection, self.scope)

    @property
    def keys(self) -> KeyClient:
        """The tenant's API keys, and who this client is."""
        return KeyClient(self._connection, self.scope)

    def scoped(self, **scope: Unpack[ScopeOptions]) -> Self:
        """A client on the same connection, with some of the scope changed."""
        other = copy.copy(self)
        other._scope = self._scope | scope
        return other

    def with_token(self, token: str | None) -> Self:
        """A client on the same connection, which sends another API key or OIDC token, or none."""
        other = copy.copy(self)
        other._connection = self._connection.with_token(token)
        return other

    def answer(self, question: str, **options: Unpack[AnswerOptions]) -> gateway.AnswerResponse:
        return self._connection.call(self._gateway.Answer, self._answer_request(question, options))

    def stream_answer(
        self, question: str, **options: Unpack[AnswerOptions]
    ) -> Stream[gateway.StreamAnswerResponse]:
        """Yield each segment once it is final, then the answer. Closing the iterator cancels the call."""
        return self._connection.stream(self._gateway.StreamAnswer, self._answer_request(question, options))

    def get_answer(self, request_id: str, *, explain: bool = False) -> gateway.AnswerResponse:
        request = gateway.GetAnswerRequest(scope=self.scope, request_id=request_id, explain=explain)
        return self._connection.call(self._gateway.GetAnswer, request).answer

    def send_feedback(self, request_id: str, *, helpful: bool | None = None, comment: str = "") -> Receipt:
        ratings = {
            None: gateway.RATING_UNSPECIFIED,
            True: gateway.RATING_HELPFUL,
            False: gateway.RATING_UNHELPFUL,
        }
        feedback = gateway.Feedback(rating=ratings[helpful], comment=comment)
        request = gateway.SendFeedbackRequest(scope=self.scope, request_id=request_id, feedback=feedback)
        return self._connection.call(self._gateway.SendFeedback, request).receipt

    def verify(
        self,
        text: str,
        evidence: Sequence[str] | None = None,
        *,
        question: str = "",
        policy: str | Policy = "",
        where: Where | None = None,
    ) -> gateway.VerifyResponse:
        """Judge each sentence against the evidence or, with none given, the collection."""
        texts = [evidence] if isinstance(evidence, str) else evidence
        request = gateway.VerifyRequest(
            scope=self.scope,
            text=text,
            evidence=None if texts is None else gateway.Evidence(texts=texts),
            question=question,
            policy=as_policy(policy),
            filter=_filter(where),
        )
        return self._connection.call(self._gateway.Verify, request)

    def judge(
        self, group: Group.ValueType, question: str, evidence: Sequence[str] = (), *, text: str = ""
    ) -> gateway.JudgeResponse:
        """Ask a critic for the question's Retrieve, each evidence text's IsRel, or the IsUse of `text`."""
        given = gateway.Evidence(texts=[evidence] if isinstance(evidence, str) else evidence)
        request = gateway.JudgeRequest(
            scope=self.scope, group=group, question=question, evidence=given, text=text
        )
        return self._connection.call(self._gateway.Judge, request)

    def search(
        self, query: str, *, limit: int = 10, where: Where | None = None, dense: bool = False
    ) -> list[Passage]:
        return self.search_batch([query], limit=limit, where=where, dense=dense)[0]

    def search_batch(
        self, queries: Sequence[str], *, limit: int = 10, where: Where | None = None, dense: bool = False
    ) -> list[list[Passage]]:
        mode = documents.SEARCH_MODE_DENSE if dense else documents.SEARCH_MODE_HYBRID
        request = documents.SearchRequest(
            scope=self.scope, queries=queries, limit=limit, filter=_filter(where), mode=mode
        )
        return [
            list(result.passages) for result in self._connection.call(self._documents.Search, request).results
        ]

    def upsert(
        self,
        inputs: Iterable[documents.DocumentInput],
        *,
        same_source_only: bool = False,
        dry_run: bool = False,
    ) -> list[documents.DocumentChange]:
        """Store a batch. A document that fails is reported in its change, and raises nothing."""
        request = documents.UpsertDocumentsRequest(
            scope=self.scope, documents=inputs, same_source_only=same_source_only, dry_run=dry_run
        )
        return list(self._connection.call(self._documents.UpsertDocuments, request).changes)

    def delete(self, *ids: str) -> list[documents.DocumentChange]:
        request = documents.DeleteDocumentsRequest(scope=self.scope, ids=ids)
        return list(self._connection.call(self._documents.DeleteDocuments, request).changes)

    def get_document(self, document_id: str, version: int = 0) -> documents.Document:
        request = documents.GetDocumentRequest(scope=self.scope, id=document_id, version=version)
        return self._connection.call(self._documents.GetDocument, request).document

    def list_documents(self, source: str = "") -> Iterator[documents.Document]:
        request = documents.ListDocumentsRequest(scope=self.scope, source=source, page_size=500)
        while True:
            page = self._connection.call(self._documents.ListDocuments, request)
            yield from page.documents
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def list_collections(self) -> list[documents.Collection]:
        request = documents.ListCollectionsRequest(scope=self.scope)
        return list(self._connection.call(self._documents.ListCollections, request).collections)

    def reindex(self) -> documents.ReindexResponse:
        """Embed the whole collection again. It takes as long as ingesting did, and has no timeout."""
        request = documents.ReindexRequest(scope=self.scope)
        return self._connection.call(self._documents.Reindex, request, long_running=True)

    def _answer_request(self, question: str, options: AnswerOptions) -> gateway.AnswerRequest:
        return gateway.AnswerRequest(
            scope=self.scope,
            question=question,
            history=options.get("history"),
            conversation_id=options.get("conversation_id", ""),
            instructions=options.get("instructions", ""),
            choices=options.get("choices"),
            policy=as_policy(options.get("policy", "")),
            filter=_filter(options.get("where"), options.get("as_of", "")),
            strategy=_strategy(options),
            explain=options.get("explain", False),
            idempotency_key=options.get("idempotency_key", ""),
        )


def _strategy(options: AnswerOptions) -> Strategy.ValueType:
    if options.get("plain") and options.get("rationale"):
        raise InvalidInputError("choose a plain answer or one with a rationale")
    if options.get("plain"):
        return STRATEGY_PLAIN
    return STRATEGY_INSTRUCT_RAG if options.get("rationale") else STRATEGY_SELF_RAG


def _filter(where: Where | None, as_of: date | str = "") -> Filter:
    wanted = Filter(as_of=str(as_of)[:10] if isinstance(as_of, date) else as_of)
    if isinstance(where, Filter):
        wanted.MergeFrom(where)
    elif where:
        for key, values in where.items():
            wanted.conditions.add(key=key, values=[values] if isinstance(values, str) else values)
    return wanted
