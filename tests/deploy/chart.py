"""Renders the chart, and gives its containers what a kubelet would."""

import base64
import json
from pathlib import Path

import yaml

from tests.deploy.host import ROOT, Container, output

CHART = ROOT / "helm/selfrag"
TRIAL = ("--values", CHART / "values-trial.yaml")
PRODUCTION = ("--set=qdrant.url=https://qdrant.example:6333", "--set=kafka.brokers=kafka.example:9093")
TRAINING = (
    "--set=models.claim=models,training.claim=training,training.checkpoint=v2",
    "--set=training.base=/models/base,training.data={weak.jsonl},training.questions=held-out.jsonl",
)


def render(*options):
    text = output("helm", "template", "selfrag", CHART, "--namespace=rag", *options)
    return [resource for resource in yaml.load_all(text, yaml.CSafeLoader) if resource]


def of_kind(objects, *kinds):
    return {resource["metadata"]["name"]: resource for resource in objects if resource["kind"] in kinds}


def secrets_of(objects):
    return {
        name: {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
        for name, secret in of_kind(objects, "Secret").items()
    }


def pod_containers(workload):
    spec = workload["spec"]["template"]["spec"]
    return {member["name"]: member for member in (*spec.get("initContainers", ()), *spec["containers"])}


def containers(workload, secrets, folder):
    """The containers of the selfrag image, with their secrets filled in and their volumes under `folder`."""
    pod = workload["metadata"]["name"]
    volumes = {
        volume["name"]: _volume(volume, secrets, folder, pod)
        for volume in workload["spec"]["template"]["spec"]["volumes"]
    }

    def value(variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return secrets[reference["name"]][reference["key"]]
        return variable["value"]

    return {
        name: Container(
            f"{pod}.{name}",
            pod,
            member["args"],
            {variable["name"]: value(variable) for variable in member["env"]},
            {mount["mountPath"]: volumes[mount["name"]] for mount in member["volumeMounts"]},
        )
        for name, member in pod_containers(workload).items()
        if member["image"].startswith("selfrag:")
    }


def training_files(folder, question="Why?", answer="Because"):
    claim = folder / "claims/training"
    claim.mkdir(parents=True, exist_ok=True)
    (claim / "weak.jsonl").touch()
    (claim / "held-out.jsonl").write_text(json.dumps({"question": question, "answer": answer}))
    return claim


def _volume(volume, secrets, folder: Path, pod):
    claim = volume.get("persistentVolumeClaim")
    path = folder / "claims" / claim["claimName"] if claim else folder / pod / volume["name"]
    path.mkdir(parents=True, exist_ok=True)
    if secret := volume.get("secret"):
        data = secrets[secret["secretName"]]
        for item in secret.get("items") or ({"key": key, "path": key} for key in data):
            (path / item["path"]).write_text(data[item["key"]])
    return path
