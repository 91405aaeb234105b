"""An OIDC issuer on a loopback port, with discovery and a key set."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

AUDIENCE = "selfrag"


class Issuer:
    def __init__(self, url):
        self.url = url
        self.keys = {"rsa": ("RS256", rsa.generate_private_key(65537, 2048))}
        self.add("ec")
        self.discovery = {"issuer": url, "jwks_uri": f"{url}/keys"}
        self.down = False
        self.fetches = 0

    def add(self, key_id):
        self.keys[key_id] = "ES256", ec.generate_private_key(ec.SECP256R1())

    def token(self, key_id="ec", *, key=None, algorithm=None, **changes):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "exp": time.time() + 600, "sub": "ana", "tenant": "acme"}
        claims = {k: v for k, v in (claims | {"roles": ["selfrag.ask"]} | changes).items() if v is not None}
        usual, own = self.keys.get(key_id, self.keys["ec"])
        return jwt.encode(claims, own if key is None else key, algorithm or usual, {"kid": key_id})

    def reply(self, path):
        if path.endswith("/.well-known/openid-configuration"):
            return self.discovery
        self.fetches += 1
        published = [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": key_id}
            for key_id, (algorithm, key) in self.keys.items()
        ]
        return {"keys": published}


@contextmanager
def issuing(tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(503 if issuer.down else 200)
            self.end_headers()
            self.wfile.write(json.dumps(issuer.reply(self.path)).encode())

        def log_message(self, *_arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        issuer = Issuer(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/realm")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield issuer
        finally:
            server.shutdown()
