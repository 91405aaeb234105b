"""Real inference servers: llama-server as a process, and TGI and vLLM in containers on a GPU."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from tests.support.checkpoints import gguf

_INSTALLED = Path(__file__).parents[2] / ".tools" / "llama.cpp" / "bin"
_CONTAINERS = {
    "tgi": (
        "ghcr.io/huggingface/text-generation-inference:3.3.7",
        "--model-id /model --port 8000 --max-top-n-tokens 20 --cuda-memory-fraction 0.3 --usage-stats off",
    ),
    "vllm": ("vllm/vllm-openai:latest", "--model /model --port 8000 --gpu-memory-utilization 0.3"),
}


@contextmanager
def llama_server(folder, *options):
    """Yield the URL of a llama-server that holds the model in full precision."""
    program = shutil.which("llama-server") or shutil.which("llama-server", path=_INSTALLED)
    if program is None:
        reason = "llama-server is neither on PATH nor in .tools/llama.cpp/bin; .ci/run installs it"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    exact = "--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"
    command = [program, "--model", gguf(folder), "--host", "127.0.0.1", "--port", "0", "--threads", "1"]
    with (
        tempfile.NamedTemporaryFile("w+") as log,
        subprocess.Popen([*command, *exact, *options], stdout=log, stderr=log) as process,
    ):

        def url():
            said = Path(log.name).read_text(errors="replace")
            assert process.poll() is None, said
            found = re.search(r"listening on (http://127\.0\.0\.1:\d+)", said)
            return found and found[1]

        try:
            yield _once_healthy(url)
        finally:
            process.kill()


@contextmanager
def container(backend, folder):
    if not (shutil.which("nvidia-smi") and shutil.which("docker")):
        pytest.skip(f"the real {backend} server needs an NVIDIA GPU and Docker")
    from docker.types import DeviceRequest
    from testcontainers.core.container import DockerContainer

    image, arguments = _CONTAINERS[backend]
    gpu = DeviceRequest(count=1, capabilities=[["gpu"]])
    server = DockerContainer(image, device_requests=[gpu], shm_size="1g").with_command(arguments)
    with server.with_volume_mapping(str(folder), "/model").with_exposed_ports(8000):
        yield _once_healthy(
            lambda: f"http://{server.get_container_host_ip()}:{server.get_exposed_port(8000)}"
        )


def _once_healthy(find_url):
    for _ in range(6000):
        with suppress(httpx2.TransportError):
            if (url := find_url()) and httpx2.get(f"{url}/health").is_success:
                return url
        time.sleep(0.1)
    pytest.fail("the server never became healthy")
