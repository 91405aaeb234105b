"""`selfrag finetune`."""

import click

from selfrag.frontends.cli.finetune.annotation import annotate
from selfrag.frontends.cli.finetune.curation import curate, export, models
from selfrag.frontends.cli.finetune.gate import gate
from selfrag.frontends.cli.finetune.improve import improve
from selfrag.frontends.cli.finetune.rationales import rationales
from selfrag.frontends.cli.finetune.shadow import shadow
from selfrag.frontends.cli.finetune.training import train, train_critic


@click.group(
    commands=[annotate, curate, export, gate, improve, models, rationales, shadow, train, train_critic]
)
def finetune() -> None:
    """Turn weak answers into training data, and that into a better model."""
