"""The chart on a real kube-apiserver."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfrag.app import SERVICES
from tests.deploy.chart import CHART, PRODUCTION, TRAINING, TRIAL, containers, of_kind, pod_containers
from tests.deploy.kubernetes import Namespace, control_plane
from tests.support.waiting import eventually

COMPONENT = "app.kubernetes.io/component"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as env:
        yield env


def with_hook(namespace, migrate, *arguments):
    """Run helm, and act as the kubelet of its hook: `migrate` gets the Job."""
    with ThreadPoolExecutor(1) as pool:
        helm = pool.submit(namespace.helm, *arguments, "--timeout=2m")
        while not helm.done():
            for pod in namespace.get("pods", f"--selector={COMPONENT}=migrate"):
                if pod["status"]["phase"] == "Pending":
                    [job] = namespace.get("jobs", f"--selector={COMPONENT}=migrate")
                    migrate(job)
                    status = {"status": {"phase": "Succeeded"}}
                    name = pod["metadata"]["name"]
                    namespace.kubectl("patch", "pod", name, "--subresource=status", "-p", json.dumps(status))
                    return helm.result()
        pytest.fail(f"the hook never ran: {helm.result()}")


def wait_for_pods(namespace, *components):
    def admitted():
        refused = namespace.get("events", "--field-selector=reason=FailedCreate")
        assert not [entry["message"] for entry in refused]
        return {pod["metadata"]["labels"][COMPONENT] for pod in namespace.get("pods")} >= set(components)

    eventually(admitted)


def test_the_namespace_refuses_a_pod_that_is_not_restricted(cluster):
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        Namespace(cluster, "plain").kubectl("run", "plain", "--image=selfrag:0.1.0", "--dry-run=server")


def test_production_installs_rolls_a_checkpoint_out_and_rolls_it_back(cluster, host, postgres_url):
    namespace = Namespace(cluster, "production")
    host.replaced["the database"] = postgres_url
    said = []

    def migrate(job):
        result = host.run(
            containers(job, {"selfrag": {"database-url": "the database"}}, host.folder)["migrate"]
        )
        said.append((result.stdout, len(namespace.get("deployments"))))

    def deployment(name):
        return of_kind(namespace.get("deployments"), "Deployment")[f"selfrag-{name}"]

    def model():
        return pod_containers(deployment("generation"))["tgi"]["args"][0]

    egress = '--set-json=networkPolicy.egress=[{"ports": [{"port": 5432}]}]'
    with_hook(namespace, migrate, "install", "selfrag", CHART, *PRODUCTION, *TRAINING, egress)
    [(migrated, deployments_by_then)] = said
    assert ("audit tables are up to date" in migrated, deployments_by_then) == (True, 0)
    wait_for_pods(namespace, *SERVICES, "training")
    scaled = {resource["spec"]["scaleTargetRef"]["name"] for resource in namespace.get("hpa")}
    assert scaled == {f"selfrag-{name}" for name in ("gateway", "retrieval", "critique", "selection")}
    headless = {
        name
        for name, resource in of_kind(namespace.get("services"), "Service").items()
        if resource["spec"]["clusterIP"] == "None"
    }
    assert headless == {f"selfrag-{name}" for name in SERVICES if name != "gateway"}

    # As the autoscaler would.
    namespace.kubectl("scale", "deployment/selfrag-critique", "--replicas=3")
    first = model()
    rollout = "--set=generation.model=/models/checkpoints/v2@sha256:12,training.checkpoint=v3"
    with_hook(namespace, migrate, "upgrade", "selfrag", CHART, "--reuse-values", rollout)
    assert model() == "--model-id=/models/checkpoints/v2"
    assert deployment("critique")["spec"]["replicas"] == 3
    [job] = namespace.get("jobs", f"--selector={COMPONENT}=training")
    assert "--out=/models/checkpoints/v3" in pod_containers(job)["train"]["args"]

    namespace.helm("rollback", "selfrag")
    assert model() == first


def test_the_trial_keeps_its_secrets_and_its_size_through_an_upgrade(cluster):
    namespace = Namespace(cluster, "trial")

    def secrets():
        found = namespace.get("secrets", f"--selector={COMPONENT}=trial")
        return {name: resource["data"] for name, resource in of_kind(found, "Secret").items()}

    namespace.helm("install", "first", CHART, *TRIAL)
    wait_for_pods(namespace, *SERVICES, "finetune", "postgres", "qdrant", "kafka")
    made = secrets()
    assert set(made) == {"selfrag", "selfrag-internal-tls"}

    with_hook(namespace, lambda _job: None, "upgrade", "first", CHART, "--reuse-values", *TRAINING)
    assert secrets() == made
    assert not namespace.get("hpa")
    [job] = namespace.get("jobs", f"--selector={COMPONENT}=training")
    limits = [member["resources"]["limits"] for member in pod_containers(job).values()]
    assert {entry.get("nvidia.com/gpu", "0") for entry in limits} == {"0"}
    namespace.helm("uninstall", "first")
    assert secrets() == {"selfrag": made["selfrag"]}
