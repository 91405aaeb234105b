"""What the chart renders, given to the real command."""

import json
import re
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from selfrag import Client
from selfrag.errors import UnauthenticatedError, UnavailableError
from selfrag.v1.documents_pb2 import DocumentInput
from tests.deploy.chart import (
    CHART,
    PRODUCTION,
    TRAINING,
    TRIAL,
    containers,
    of_kind,
    pod_containers,
    render,
    secrets_of,
    training_files,
)
from tests.deploy.host import ROOT, curated, program, understood
from tests.deploy.qdrant_front import qdrant_front
from tests.runtime.telemetry.watching import fetch
from tests.support import cluster

EVERY_SECRET = (
    "--set=secrets.qdrantApiKey.name=more,secrets.kafkaPassword.name=more,secrets.hubToken.name=more",
    "--set=settings.KAFKA__SASL_MECHANISM=PLAIN,settings.KAFKA__SASL_USERNAME=selfrag",
    "--set=settings.AUTH__OIDC_ISSUER=https://id.example,settings.AUTH__OIDC_AUDIENCE=selfrag",
)
VLLM = "--set=generation.backend=vllm,generation.url=http://vllm:8000,secrets.generationApiKey.name=more"
SHADOW = "--set=shadow.model=/models/checkpoints/v2@sha256:12"
VARIANTS = {
    "production": (*PRODUCTION, *TRAINING, *EVERY_SECRET),
    "trial": (*TRIAL, *TRAINING),
    "plaintext": (*PRODUCTION, *TRAINING, "--set=tls.gatewaySecret=,tls.internalSecret=", VLLM),
}


def read(folder, *options):
    """Each selfrag container with its options and settings, by its component's name and then its own."""
    objects = render(*options)
    secrets = defaultdict(lambda: defaultdict(lambda: "s" * 32))
    for name in ("selfrag-gateway-tls", "selfrag-internal-tls"):
        secrets[name] = dict.fromkeys(("ca.crt", "tls.crt", "tls.key"), "")
    training_files(folder)
    return {
        (component(workload), name): (container, *understood(container))
        for workload in of_kind(objects, "Deployment", "Job").values()
        for name, container in containers(workload, secrets, folder).items()
    }


def component(resource):
    return resource["metadata"]["labels"]["app.kubernetes.io/component"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_container_is_understood_and_has_the_files_that_it_names(tmp_path, variant):
    found = read(tmp_path, *VARIANTS[variant])
    assert len(found) == 7 + 1 + 5
    for container, _, _ in found.values():
        for name, value in container.env.items():
            assert not name.endswith("_FILE") or Path(container.moved(value)).is_file(), (
                container.name,
                name,
            )
    assert found["gateway", "gateway"][2].auth.enabled


def test_the_manuals_values_are_understood(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/guides/deploy.md").read_text(), re.DOTALL)
    (tmp_path / "values.yaml").write_text("".join(blocks))
    local = "--set=image=selfrag:0.1.0,training.claim=training"
    found = read(tmp_path, "--values", tmp_path / "values.yaml", local)
    assert found["training", "train"][1]["lora_rank"] == 16
    assert found["audit", "audit"][2].kafka.tls


def test_a_service_gets_only_the_secrets_that_it_uses(tmp_path):
    found = read(tmp_path, *VARIANTS["production"])

    def holders(secret):
        return {name for (_, name), (_, _, settings) in found.items() if secret(settings)}

    assert holders(lambda settings: settings.auth.root_key) == {"gateway"}
    assert holders(lambda settings: settings.audit.keys_file) == {"audit", "retrieval"}
    assert holders(lambda settings: settings.kafka.sasl_password) == {"audit", "finetune"}
    assert holders(lambda settings: settings.database_url) == {
        "audit",
        "retrieval",
        "finetune",
        "migrate",
        "train",
    }
    assert not of_kind(render(*VARIANTS["production"]), "Secret")


def test_settings_arrive_as_written_and_a_services_own_win(tmp_path):
    values = {
        "settings": {"KAFKA__MAX_MESSAGE_BYTES": 20_000_000, "TELEMETRY__TRACE_RATIO": 0.25},
        "services": {
            "gateway": {"settings": {"TELEMETRY__TRACE_RATIO": 0, "CONSOLE__ENABLED": False}},
            "finetune": {"settings": {"FINETUNE__EXCLUDED_TENANTS": 'a: "b", {{ c }} #'}},
        },
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    found = read(tmp_path, *PRODUCTION, "--values", tmp_path / "values.json")
    audit, gateway, finetune = (found[name, name][2] for name in ("audit", "gateway", "finetune"))
    assert (audit.kafka.max_message_bytes, audit.telemetry.trace_ratio) == (20_000_000, 0.25)
    assert (gateway.telemetry.trace_ratio, gateway.console.enabled) == (0, False)
    assert finetune.finetune.excluded_tenants == 'a: "b", {{ c }} #'


@pytest.mark.parametrize(
    ("model", "flags", "revision"),
    [
        ("", {"--model-id=selfrag/selfrag_llama2_7b"}, "unknown"),
        ("org/name@abc", {"--model-id=org/name", "--revision=abc"}, "abc"),
        ("/models/checkpoints/v2@sha256:12", {"--model-id=/models/checkpoints/v2"}, "sha256:12"),
    ],
)
def test_tgi_is_the_default_and_serves_what_generation_expects(tmp_path, model, flags, revision):
    options = *PRODUCTION, f"--set=generation.model={model}"
    wanted = read(tmp_path, *options)["generation", "generation"][2].generation
    tgi = pod_containers(of_kind(render(*options), "Deployment")["selfrag-generation"])["tgi"]
    assert (wanted.backend, wanted.revision) == ("tgi", revision)
    assert {
        argument for argument in tgi["args"] if argument.startswith(("--model-id", "--revision"))
    } == flags
    needed = {f"--hostname={wanted.url.host}", f"--port={wanted.url.port}"}
    assert {*needed, f"--max-top-n-tokens={wanted.top_logprobs}"} <= set(tgi["args"])
    assert tgi["resources"]["limits"]["nvidia.com/gpu"] == 1


def test_tgi_can_write_its_tokenizer_and_asks_for_disk_unless_the_models_have_a_claim():
    def tgi(*options):
        return pod_containers(of_kind(render(*PRODUCTION, *options), "Deployment")["selfrag-generation"])[
            "tgi"
        ]

    writable = {mount["mountPath"] for mount in tgi()["volumeMounts"] if not mount["readOnly"]}
    assert tgi()["workingDir"] in writable
    assert tgi()["resources"]["requests"]["ephemeral-storage"] == "60Gi"
    assert "ephemeral-storage" not in tgi("--set=models.claim=shelf")["resources"]["requests"]


def test_a_proxy_variable_reaches_every_container():
    proxy = {"name": "HTTPS_PROXY", "value": "http://proxy.example:3128"}
    objects = render(*PRODUCTION, *TRAINING, f"--set-json=env={json.dumps([proxy])}")
    workloads = of_kind(objects, "Deployment", "Job").values()
    found = [container for workload in workloads for container in pod_containers(workload).values()]
    assert len(found) > 7 and all(proxy in container["env"] for container in found)


def test_an_air_gapped_release_reads_its_models_from_the_claim(tmp_path):
    found = read(tmp_path, *PRODUCTION, "--set=models.claim=shelf,models.offline=true")
    for name in ("generation", "retrieval", "critique", "finetune"):
        container, _, settings = found[name, name]
        assert container.env["HF_HUB_OFFLINE"] == "1"
        for path in (container.env["HF_HOME"], str(settings.models.cache_dir)):
            assert Path(container.moved(path)).parent == tmp_path / "claims/shelf"


def test_a_candidate_gets_a_generation_service_that_only_the_gateway_knows(tmp_path):
    options = *PRODUCTION, *TRAINING, SHADOW, "--set=shadow.share=0.25,generation.model=org/live@abc"
    found, objects = read(tmp_path, *options), render(*options)
    _, arguments, settings = found["shadow", "shadow"]
    assert (arguments["services"], settings.generation.revision) == (("generation",), "sha256:12")
    assert settings.tls.internal_ca_file
    assert found["generation", "generation"][2].generation.revision == "abc"
    tgi = pod_containers(of_kind(objects, "Deployment")["selfrag-shadow"])["tgi"]
    assert "--model-id=/models/checkpoints/v2" in tgi["args"]
    assert of_kind(objects, "Service")["selfrag-shadow"]["spec"]["clusterIP"] == "None"
    assert [name for (_, name), (_, _, one) in found.items() if one.shadow.address] == ["gateway"]
    shadow = found["gateway", "gateway"][2].shadow
    assert (shadow.address, shadow.share, shadow.max_running) == (
        "dns:///selfrag-shadow.rag.svc:50051",
        0.25,
        4,
    )

    embedded = read(tmp_path, *options, "--set=shadow.backend=embedded")["shadow", "shadow"][2].generation
    assert (embedded.backend, embedded.model) == ("embedded", "/models/checkpoints/v2")
    assert "shadow" not in json.dumps(render(*PRODUCTION, "--set=shadow=null"))


@pytest.mark.parametrize("options", [(), (SHADOW,)])
def test_the_network_policies_admit_just_the_calls_that_the_settings_name(tmp_path, options):
    objects = render(*TRIAL, *TRAINING, *options)
    needed = {("kafka", "kafka", 9092)}
    for workload in of_kind(objects, "Deployment", "Job").values():
        for container in containers(workload, secrets_of(objects), tmp_path).values():
            named = re.findall(r"selfrag-(\w+)(?:\.rag\.svc)?:(\d+)", " ".join(container.env.values()))
            needed |= {(component(workload), callee, int(port)) for callee, port in named}
    admitted = {
        (caller, component(policy), port["port"])
        for policy in of_kind(objects, "NetworkPolicy").values()
        for rule in policy["spec"]["ingress"]
        for peer in rule["from"]
        for port in rule["ports"]
        if (caller := peer.get("podSelector", {}).get("matchLabels", {}).get("app.kubernetes.io/component"))
    }
    assert admitted == needed


def test_an_empty_list_of_peers_admits_nobody():
    objects = render(*PRODUCTION, "--set-json=networkPolicy.gatewayFrom=[],networkPolicy.metricsFrom=[]")
    rules = [
        rule
        for resource in of_kind(objects, "NetworkPolicy").values()
        for rule in resource["spec"].get("ingress", ())
    ]
    assert all(rule["from"] and rule["ports"] == [{"port": 50051}] for rule in rules)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("qdrant.url=", "set qdrant.url"),
        ("kafka.brokers=", "set kafka.brokers"),
        ("services.gatway.replicas=1", "gatway"),
        ("settings.DATABASE_URL=postgresql://db", "DATABASE_URL"),
        ("settings.AUTH__ROOT_KEY=secret", "AUTH__ROOT_KEY"),
        ("generation.backend=vllm", "set generation.url"),
        ("shadow.backend=vllm,shadow.model=v2", "set shadow.url"),
        ("shadow.share=10", "/shadow/share"),
        ("models.offline=true", "/models/claim"),
        ("training.checkpoint=v2", "/training/base"),
    ],
)
def test_a_wrong_value_is_refused_by_name(value, cause):
    command = [program("helm"), "template", CHART, *PRODUCTION, f"--set={value}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode
    assert cause in result.stderr


def test_the_trial_runs_on_its_own_secrets_and_its_job_gates(host, postgres_url, topic):
    """With scripted models, over mutual TLS. Nothing is trained."""
    options = {
        f"settings.{name.removeprefix('SELFRAG_')}": value
        for name, value in topic.variables(brokers=None).items()
    }
    options |= {"settings.FINETUNE__NAME_MODEL": "none", "training.gateArgs": "{--latency-margin=1000}"}
    objects = render(*TRIAL, *TRAINING, *(f"--set={name}={value}" for name, value in options.items()))
    secrets, workloads = secrets_of(objects), of_kind(objects, "Deployment", "Job")
    [job] = [resource for resource in workloads.values() if component(resource) == "training"]
    deployments = of_kind(objects, "Deployment")
    host.pods = set(of_kind(objects, "Service")) & set(deployments)
    host.replaced[secrets["selfrag"]["database-url"]] = postgres_url
    host.stand_in("selfrag-kafka:9092", topic.brokers)
    claim = training_files(host.folder, cluster.QUESTION, "5 euros")

    def probe(pod, port):
        with grpc.insecure_channel(host.address(pod, port)) as channel:
            try:
                reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
            except grpc.RpcError:
                return False
        return reply.status == reply.SERVING

    with qdrant_front() as (address, _):
        host.stand_in("selfrag-qdrant:6333", address)
        probes = []
        for workload in (*deployments.values(), job):
            for name, container in containers(workload, secrets, host.folder).items():
                if container.args[0] == "serve" and name != "finetune":
                    host.start(replace(container, entrypoint=cluster.COMMAND))
                if asked := pod_containers(workload)[name].get("startupProbe"):
                    probes.append((container.pod, asked["grpc"]["port"]))
        for target in probes:
            host.wait_for(lambda target=target: probe(*target))

        with Client(host.address("selfrag-gateway", 50051), token=secrets["selfrag"]["root-key"]) as client:
            client.upsert(DocumentInput(id=doc.id, text=doc.text) for doc in cluster.DOCS)
            answer = client.answer(cluster.QUESTION)
            assert answer.text.startswith(cluster.ANSWER)
            with pytest.raises(UnauthenticatedError):
                client.with_token(None).answer(cluster.QUESTION)
        with Client(host.address("selfrag-audit", 50051)) as plaintext, pytest.raises(UnavailableError):
            plaintext.audit.status()
        assert "selfrag_" in fetch(f"http://{host.address('selfrag-gateway', 9464)}/metrics").text

        # The consumer gets the key that the manual tells an operator to make.
        finetune = containers(deployments["selfrag-finetune"], secrets, host.folder)["finetune"]
        making = re.search(
            r"`selfrag (keys create finetune .*?)`", (ROOT / "docs/guides/deploy.md").read_text()
        )[1]
        finetune.env["SELFRAG_TOKEN"] = host.run(replace(finetune, args=making.split())).stdout
        host.start(finetune)
        host.wait_for(lambda: answer.request_id in curated(postgres_url))

        host.run(containers(job, secrets, host.folder)["gate"])
        report = json.loads((claim / "v2.gate.json").read_text())
        assert (report["passed"], report["candidate"]["accuracy"]) == (True, 1)
