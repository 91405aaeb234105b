"""A real control plane on loopback, with no node: pods are admitted, and never run."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.deploy.host import output, program
from tests.support.ports import free_port
from tests.support.waiting import eventually


class Namespace:
    """It enforces the restricted Pod Security profile."""

    def __init__(self, env, name):
        self._env, self._name = env, name
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl("create", "serviceaccount", "default")

    def kubectl(self, *arguments):
        return output("kubectl", f"--namespace={self._name}", *arguments, env=self._env)

    def helm(self, *arguments):
        return output("helm", f"--namespace={self._name}", *arguments, env=self._env)

    def get(self, kinds, *options):
        return json.loads(self.kubectl("get", kinds, "--output=json", *options))["items"]


@contextmanager
def control_plane(folder):
    """Yield the environment in which kubectl and helm reach it, and no other cluster."""
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex(16)
    url = f"https://127.0.0.1:{port}"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(*form, serialization.NoEncryption())
    (folder / "accounts.key").write_bytes(key)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "apiserver.crt"}}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}

    with ExitStack() as stack:
        running = {}

        def start(name, flags):
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = subprocess.Popen([program(name), *flags.split()], cwd=folder, env=env, stderr=log)
            running[name] = stack.enter_context(process)
            stack.callback(process.kill)

        def ready():
            for name, process in running.items():
                assert process.poll() is None, (folder / f"{name}.log").read_text()
            command = [program("kubectl"), "get", "--raw=/readyz"]
            return subprocess.run(command, env=env, capture_output=True).returncode == 0

        start(
            "etcd",
            f"--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer} "
            f"--initial-cluster=default={peer}",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
            f"--secure-port={port} --endpoint-reconciler-type=none --cert-dir=. "
            "--token-auth-file=tokens.csv --authorization-mode=RBAC "
            f"--service-cluster-ip-range=10.96.0.0/24 --service-account-issuer={url} "
            "--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key",
        )
        eventually(ready, 300)
        # Pod Security is enforced on pods, so something must make them.
        start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false "
            "--controllers=deployment,replicaset,statefulset,job,garbagecollector",
        )
        yield env
