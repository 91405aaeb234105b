"""Connects the stages of `selfrag finetune improve` to a deployment."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from selfrag.app.embedded import trial_gateway
from selfrag.app.teacher import open_teacher
from selfrag.client import Client
from selfrag.client.credentials import credentials
from selfrag.errors import InvalidInputError, PreconditionError, UnavailableError
from selfrag.finetune import export, lineage
from selfrag.finetune.curation import service as curation
from selfrag.finetune.improvement import Deployment, Plan
from selfrag.finetune.training.checkpoints import Recipe
from selfrag.finetune.training.files import Row
from selfrag.finetune.training.questions import Complete
from selfrag.runtime.scope import DEFAULT_TENANT
from selfrag.runtime.settings import GenerationSettings, Settings

_QUESTION_TOKENS = 40
_LORA_RANK = 8
_LEARNING_RATE = 3e-4
_SAVE_STEPS = 25


def deployment(client: Client, settings: Settings) -> Deployment:
    _require_services(client, settings)
    return Deployment(
        client,
        curate=partial(_curate, client, settings),
        question_writer=partial(_question_writer, settings),
        train=partial(_train, settings),
        serving=partial(_serving, client, settings),
        precision=settings.generation.precision,
    )


def _require_services(client: Client, settings: Settings) -> None:
    """The gate needs the services behind the client's gateway. Find out now, and not after the training."""
    keys = client.audit.status().public_keys
    try:
        with _serving(client, settings, Path()) as trial:
            reached = trial.audit.status().public_keys == keys
    except (InvalidInputError, UnavailableError):
        reached = False
    if not reached:
        raise PreconditionError(
            "a candidate is gated on the deployment's own services, which cannot be reached from here; "
            "run this with the server's SELFRAG_DATA_DIR, or with its gateway's SELFRAG_ADDRESSES__* settings"
        )


def _curate(client: Client, settings: Settings, out: Path) -> Row:
    counts = curation.curate(settings, client, threading.Event())
    card = export.export(settings, client.scope.tenant or DEFAULT_TENANT, "self-rag", out)
    return card | {"new_requests": dict(counts)}


@contextmanager
def _question_writer(settings: Settings) -> Iterator[Complete]:
    """The prompts are worded for the default generator, so it writes whichever model is in service."""
    with open_teacher(settings.model_copy(update={"generation": GenerationSettings()})) as teacher:
        yield lambda prompt, opening: teacher.write(
            lambda _: prompt, (), _QUESTION_TOKENS, opening
        ).text.strip()


def _train(settings: Settings, plan: Plan, data: Sequence[Path], out: Path) -> Row:
    from selfrag.finetune.training.generator import train_generator

    recipe = Recipe(plan.base, _LEARNING_RATE, plan.epochs, max_tokens=1024, lora_rank=_LORA_RANK)
    manifest = train_generator(recipe, data, out, _SAVE_STEPS)
    assert manifest, "only one process trains"
    lineage.record_model(
        settings, identity=manifest["identity"], name=out.name, parent=manifest["parent"], data_files=data
    )
    return manifest


@contextmanager
def _serving(client: Client, settings: Settings, checkpoint: Path) -> Iterator[Client]:
    scope = client.scope
    with (
        trial_gateway(settings, str(checkpoint.resolve())) as address,
        # The first call converts the checkpoint, which no deadline should cut short.
        Client(address, timeout=24 * 3600, **credentials(settings, remote=False)) as trial,
    ):
        yield trial.scoped(tenant=scope.tenant, collection=scope.collection, groups=scope.groups)
