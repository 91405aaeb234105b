"""Stands in for a Qdrant server: the routes that selfrag calls, in front of qdrant-client's local mode."""

import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models

_DONE = {"operation_id": 0, "status": "completed"}


def _answer(local, method, name, route, body):
    match method, route:
        case "PUT", []:
            wanted = models.CreateCollection(**body)
            return local.create_collection(name, wanted.vectors, sparse_vectors_config=wanted.sparse_vectors)
        case "DELETE", []:
            return local.delete_collection(name)
        case "PUT", ["index"]:
            return _DONE
        case "PUT", ["points"]:
            return local.upsert(name, models.PointsList(**body).points)
        case "POST", ["points"]:
            return local.retrieve(name, body["ids"], body["with_payload"], body["with_vector"])
        case "POST", ["points", "delete"]:
            return local.delete(name, models.FilterSelector(**body))
        case "POST", ["points", "count"]:
            return local.count(name, models.CountRequest(**body).filter)
        case "POST", ["points", "query"]:
            return local.query_batch_points(name, [models.QueryRequest(**body)])[0]
    raise NotImplementedError(f"{method} {route}")


@contextmanager
def qdrant_front():
    """Yield its address, and the client behind it."""
    local = QdrantClient(":memory:")

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
            _, _, name, *route = urlsplit(self.path).path.split("/")
            found = local.collection_exists(name) or not route
            result = _answer(local, self.command, name, route, body) if found else None
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"result": to_jsonable_python(result)}).encode())

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            reply = {"result": local.get_collections()} if self.path == "/collections" else local.info()
            self.wfile.write(json.dumps(to_jsonable_python(reply)).encode())

        do_PUT = do_POST = do_DELETE = answer

        def log_message(self, *_arguments):
            pass

    with closing(local), HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", local
        finally:
            server.shutdown()
