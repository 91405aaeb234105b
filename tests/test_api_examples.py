"""Runs the examples of docs/reference/api.md."""

import re
from pathlib import Path

import grpc
import pytest
from google.protobuf import json_format

from selfrag.v1 import gateway_pb2
from selfrag.v1.gateway_pb2_grpc import GatewayServiceStub

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[1] / "docs/reference/api.md").read_text(encoding="utf-8")


def test_the_python_examples_run(real_server, capsys):
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code.replace("127.0.0.1:50051", real_server), {})
    printed = capsys.readouterr().out
    assert printed.count("regulator") >= 2 and "€500" in printed
    assert "no collection 'missing'" in printed


def test_the_grpcurl_examples_are_valid_requests(real_server):
    examples = re.findall(r"-d '(.*)' \\\n.*GatewayService/(\w+)", PAGE)
    assert len(examples) == PAGE.count(" -d ")
    with grpc.insecure_channel(real_server) as channel:
        for body, method in examples:
            request = json_format.Parse(body, getattr(gateway_pb2, f"{method}Request")())
            assert getattr(GatewayServiceStub(channel), method)(request).segments[0].citations
