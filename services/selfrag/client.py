"""The Python client."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypedDict, TypeVar, Unpack

import grpc

from selfrag.runtime.rpc import CHANNEL_OPTIONS, error_from_status
from selfrag.v1 import documents_pb2 as documents
from selfrag.v1 import gateway_pb2 as gateway
from selfrag.v1.documents_pb2_grpc import DocumentServiceStub
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from selfrag.v1.passage_pb2 import Condition, Filter, Passage
from selfrag.v1.policy_pb2 import STRATEGY_PLAIN, STRATEGY_SELF_RAG, Policy
from selfrag.v1.question_pb2 import Turn
from selfrag.v1.scope_pb2 import Scope

Request = TypeVar("Request")
Response = TypeVar("Response")
Where = Mapping[str, str | Sequence[str]]


class ScopeOptions(TypedDict, total=False):
    """The fields of `selfrag.v1.Scope`."""

    tenant: str
    collection: str
    end_user: str
    groups: Sequence[str]
    subject: str
    labels: Mapping[str, str]


class AnswerOptions(TypedDict, total=False):
    history: Sequence[Turn]
    choices: Sequence[str]
    policy: str | Policy
    """A preset's name, or a policy."""
    where: Where
    """Metadata that a document must have: for each key, a value or any of several."""
    plain: bool
    explain: bool


class Client:
    """Calls a selfrag gateway. It is safe to share between threads, and raises `SelfRagError`s."""

    def __init__(
        self, address: str = "127.0.0.1:50051", *, timeout: float | None = 300, **scope: Unpack[ScopeOptions]
    ) -> None:
        self._address = address
        self._timeout = timeout
        self._scope = scope
        self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self._gateway = GatewayServiceStub(self._channel)
        self._documents = DocumentServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    @property
    def scope(self) -> Scope:
        return Scope(**self._scope)

    def scoped(self, **scope: Unpack[ScopeOptions]) -> Self:
        """A client on the same connection, with some of the scope changed."""
        other = copy.copy(self)
        other._scope = self._scope | scope
        return other

    def answer(self, question: str, **options: Unpack[AnswerOptions]) -> gateway.AnswerResponse:
        return self._call(self._gateway.Answer, self._answer_request(question, options))

    def stream_answer(
        self, question: str, **options: Unpack[AnswerOptions]
    ) -> Iterator[gateway.StreamAnswerResponse]:
        """Yield each segment once it is final, then the answer. Closing the iterator cancels the call."""
        yield from self._stream(self._gateway.StreamAnswer, self._answer_request(question, options))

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
            policy=_policy(policy),
            filter=_filter(where),
        )
        return self._call(self._gateway.Verify, request)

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
        return [list(result.passages) for result in self._call(self._documents.Search, request).results]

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
        return list(self._call(self._documents.UpsertDocuments, request).changes)

    def delete(self, *ids: str) -> list[documents.DocumentChange]:
        request = documents.DeleteDocumentsRequest(scope=self.scope, ids=ids)
        return list(self._call(self._documents.DeleteDocuments, request).changes)

    def get_document(self, document_id: str, version: int = 0) -> documents.Document:
        request = documents.GetDocumentRequest(scope=self.scope, id=document_id, version=version)
        return self._call(self._documents.GetDocument, request).document

    def list_documents(self, source: str = "") -> Iterator[documents.Document]:
        request = documents.ListDocumentsRequest(scope=self.scope, source=source, page_size=500)
        while True:
            page = self._call(self._documents.ListDocuments, request)
            yield from page.documents
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def list_collections(self) -> list[documents.Collection]:
        request = documents.ListCollectionsRequest(scope=self.scope)
        return list(self._call(self._documents.ListCollections, request).collections)

    def reindex(self, timeout: float = 7 * 24 * 3600) -> documents.ReindexResponse:
        """Embed the whole collection again, which takes as long as ingesting it did."""
        with self._errors():
            return self._documents.Reindex(documents.ReindexRequest(scope=self.scope), timeout=timeout)

    def _answer_request(self, question: str, options: AnswerOptions) -> gateway.AnswerRequest:
        return gateway.AnswerRequest(
            scope=self.scope,
            question=question,
            history=options.get("history"),
            choices=options.get("choices"),
            policy=_policy(options.get("policy", "")),
            filter=_filter(options.get("where")),
            strategy=STRATEGY_PLAIN if options.get("plain") else STRATEGY_SELF_RAG,
            explain=options.get("explain", False),
        )

    def _call(self, method: "grpc.UnaryUnaryMultiCallable[Request, Response]", request: Request) -> Response:
        with self._errors():
            return method(request, timeout=self._timeout)

    def _stream(
        self, method: "grpc.UnaryStreamMultiCallable[Request, Response]", request: Request
    ) -> Iterator[Response]:
        call: Any = method(request, timeout=self._timeout)
        try:
            with self._errors():
                yield from call
        finally:
            call.cancel()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise error_from_status(error, f"selfrag at {self._address}") from None


def _policy(policy: str | Policy) -> Policy:
    return Policy(preset=policy) if isinstance(policy, str) else policy


def _filter(where: Where | None) -> Filter:
    pairs = (where or {}).items()
    return Filter(conditions=[Condition(key=k, values=[v] if isinstance(v, str) else v) for k, v in pairs])
