"""Serves a stand-in over real HTTP."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HttpError(Exception):
    def __init__(self, status, body=None, headers=()):
        self.status, self.body, self.headers = status, body, dict(headers)


@contextmanager
def serving(stand_in):
    """Serve a stand-in on a loopback port, which becomes its `url`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
            stand_in.requests.append((self.path, body, self.headers))
            try:
                if stand_in.key and self.headers.get("authorization") != f"Bearer {stand_in.key}":
                    raise HttpError(401)
                if not (route := getattr(stand_in, self.path[1:].replace("/", "_"), None)):
                    raise HttpError(404)
                reply = route(body)
            except HttpError as error:
                return self.send(
                    error.status, "application/json", [error.body] * bool(error.body), error.headers
                )
            if isinstance(reply, dict | list):
                return self.send(200, "application/json", [reply])
            return self.send(200, "text/event-stream", reply)

        def send(self, status, kind, messages, headers=None):
            self.send_response(status)
            for name, value in {"content-type": kind, **(headers or {})}.items():
                self.send_header(name, value)
            try:
                self.end_headers()
                for message in messages:
                    if message is None:
                        self.wfile.write(b":keep-alive\n\n")
                        continue
                    stand_in.replies.append((self.path, message))
                    text = json.dumps(message, ensure_ascii=False)
                    self.wfile.write((f"data:{text}\n\n" if "stream" in kind else text).encode())
            except ConnectionError:
                stand_in.dropped.set()

        do_GET = do_POST = answer

        def log_message(self, *_arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        stand_in.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield stand_in
        finally:
            server.shutdown()
