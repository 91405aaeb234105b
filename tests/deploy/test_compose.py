"""docker-compose.yml as Compose itself reads it. No test here needs a Docker engine."""

import json
import os
import re
import shutil
import tomllib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from tests.deploy.host import ROOT, Container, curated, output, understood
from tests.deploy.qdrant_front import qdrant_front
from tests.runtime.telemetry.watching import fetch, receiving

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def compose(folder, *profiles, **variables):
    """The services, read from a copy of the file that has these variables in its .env."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    chosen = [f"--profile={profile}" for profile in profiles]
    bare = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    text = output("docker-compose", *chosen, "config", "--format=json", cwd=folder, env=bare)
    return json.loads(text)["services"]


def containers(services, folder):
    found = {}
    for name, service in services.items():
        if service["image"] == f"selfrag:{VERSION}":
            named = (volume for volume in service["volumes"] if volume["type"] == "volume")
            found[name] = Container(
                name,
                name,
                service["command"] or [],
                service.get("environment", {}),
                {volume["target"]: folder / volume["source"] for volume in named},
                service["entrypoint"] or ["selfrag"],
            )
            for path in found[name].mounts.values():
                path.mkdir(exist_ok=True)
    return found


@pytest.mark.parametrize(("profiles", "backend"), [((), "embedded"), (["cpu"], "embedded"), (["gpu"], "tgi")])
def test_each_profile_has_one_generator_and_settings_that_load(tmp_path, profiles, backend):
    services = compose(tmp_path, *profiles)
    ours = containers(services, tmp_path)
    read = {name: understood(member) for name, member in ours.items() if member.args}

    [name] = [name for name, (options, _) in read.items() if options["services"] == ("generation",)]
    assert read[name][1].generation.backend == backend
    aliases = (services[name]["networks"]["default"] or {}).get("aliases", [])
    assert read["gateway"][1].addresses.generation.partition(":")[0] in (name, *aliases)
    assert ("tgi" in services) == (backend == "tgi")
    if backend == "tgi":
        wanted = read[name][1].generation
        flags = {f"--port={wanted.url.port}", f"--max-top-n-tokens={wanted.top_logprobs}"}
        assert flags <= set(services[wanted.url.host]["command"])


def test_a_root_key_turns_authentication_on(tmp_path):
    key = "k" * 32
    ours = containers(compose(tmp_path, SELFRAG_AUTH__ROOT_KEY=key), tmp_path)
    assert understood(ours["gateway"])[1].auth.enabled
    assert understood(ours["finetune"])[1].token.get_secret_value() == key


def test_authentication_can_stay_on_without_the_root_key(tmp_path):
    ours = containers(compose(tmp_path, SELFRAG_AUTH__ENABLED="true"), tmp_path)
    assert understood(ours["gateway"])[1].auth.enabled


def test_images_are_pinned_ports_stay_on_loopback_and_servers_have_health_checks(tmp_path):
    services = compose(tmp_path, "*")
    chart = yaml.safe_load((ROOT / "helm/selfrag/values.yaml").read_text())
    for service in services.values():
        assert re.search(r":v?\d+\.\d+", service["image"])
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
    unchecked = {name for name, service in services.items() if "test" not in service.get("healthcheck", {})}
    assert unchecked == {"setup", "cli", "finetune", "collector"}
    assert {name: services[name]["image"] for name in chart["trial"]["images"]} == chart["trial"]["images"]
    assert f"FROM {services['tgi']['image']}\n" in (ROOT / "infra/tgi.Dockerfile").read_text()
    assert chart["image"] == f"selfrag:{VERSION}"


def test_the_monitoring_profile_scrapes_every_service_and_mounts_files_that_exist(tmp_path):
    assert "prometheus" not in compose(tmp_path)
    services = compose(tmp_path, "cpu", "monitoring")
    [job] = yaml.safe_load((ROOT / "infra/prometheus.yaml").read_text())["scrape_configs"]
    served = {name for name, container in containers(services, tmp_path).items() if container.args}
    assert set(job["static_configs"][0]["targets"]) == {f"{name}:9464" for name in served}
    volumes = services["prometheus"]["volumes"] + services["grafana"]["volumes"]
    files = [Path(volume["source"]).relative_to(tmp_path) for volume in volumes if volume["type"] == "bind"]
    assert len(files) == 4 and all((ROOT / file).exists() for file in files)


def test_the_workflow_passes_actionlint():
    assert output("actionlint", *(ROOT / ".github/workflows").iterdir(), cwd=ROOT) == ""


def test_the_topology_answers_and_its_events_reach_the_topic(host, postgres_url, topic):
    # The default name model would import torch in the consumer.
    variables = topic.variables(brokers=None) | {"SELFRAG_FINETUNE__NAME_MODEL": "none"}
    # The containers cannot write to their data folder.
    variables["SELFRAG_DATA_DIR"] = f"{os.devnull}/data"
    services = compose(host.folder, "", "cli", **variables)
    ours = containers(services, host.folder)
    setup, cli = ours.pop("setup"), ours.pop("cli")
    host.pods = set(ours)
    login = "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres:5432/{POSTGRES_USER}"
    host.replaced[login.format(**services["postgres"]["environment"])] = postgres_url
    host.stand_in(
        services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split("//")[1], topic.brokers
    )

    def selfrag(*args):
        return host.run(replace(cli, args=args)).stdout

    def healthy(name):
        _, *check = services[name]["healthcheck"]["test"]
        return host.run(replace(ours[name], entrypoint=check, args=[]), check=False).returncode == 0

    with ExitStack() as stack:
        address, qdrant = stack.enter_context(qdrant_front())
        host.stand_in("qdrant:6333", address)
        collector = stack.enter_context(receiving())
        host.stand_in("collector:4317", collector.url)

        host.run(setup)
        keys = (host.folder / "keys/audit.json").read_bytes()
        host.run(setup)
        assert (host.folder / "keys/audit.json").read_bytes() == keys

        assert not healthy("gateway")
        finetune = ours.pop("finetune")
        for container in ours.values():
            host.start(container)
        for name in ours:
            host.wait_for(lambda name=name: "Serving" in host.log(name))
            assert healthy(name)

        selfrag("ingest", "examples/bank")
        answer = json.loads(selfrag("ask", "--json", "What is the daily limit for cash withdrawals?"))
        assert answer["outcome"] == "OUTCOME_SUPPORTED"
        assert "500" in answer["text"]
        assert qdrant.count(qdrant.get_collections().collections[0].name).count > 0
        assert fetch(f"http://{host.address('gateway', 8051)}/").is_success

        envelopes = topic.wait_for(int(answer["receipt"]["sequence"]))
        kinds = {
            envelope["type"] for envelope in envelopes if envelope.get("subject") == answer["request_id"]
        }
        assert kinds == {f"selfrag.audit.v1.{kind}" for kind in ("request", "step", "decision", "result")}
        assert "Intact" in selfrag("audit", "verify", "--kafka")

        host.start(finetune)
        host.wait_for(lambda: answer["request_id"] in curated(postgres_url))
        host.wait_for(lambda: len({span.service for span in collector.spans}) == len(host.pods))
        assert host.stop() == dict.fromkeys(host.pods, 0)
