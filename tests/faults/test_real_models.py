import grpc

from selfrag.app import SERVICES
from selfrag.v1.documents_pb2 import ListCollectionsRequest
from selfrag.v1.documents_pb2_grpc import DocumentServiceStub
from selfrag.v1.gateway_pb2 import AnswerRequest
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub
from selfrag.v1.trace_pb2 import OUTCOME_SUPPORTED
from tests.frontends.cli.process import COMMAND, selfrag
from tests.support.cluster import DOCS, QUESTION, Cluster


def test_sigterm_lets_the_real_models_finish_an_answer(tmp_path):
    with Cluster(tmp_path, layout={"all": SERVICES}, command=COMMAND) as cluster:
        cluster.start()
        cluster.seed(DOCS[1:])
        with grpc.insecure_channel(cluster.address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = GatewayServiceStub(channel).Answer.future(AnswerRequest(question=QUESTION))
            # Calls on one connection arrive in order, so the question is in flight by this one's reply.
            DocumentServiceStub(channel).ListCollections(ListCollectionsRequest())
            assert cluster.stop("all") == 0
            answer = call.result()
        assert ("5 euros" in answer.text, answer.outcome) == (True, OUTCOME_SUPPORTED)
        assert answer.request_id in selfrag("audit", "list", "--json", **cluster.variables).stdout
