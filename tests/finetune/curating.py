"""Runs curation and reads what it exports."""

import json
import threading

from selfrag.finetune.curation import service
from selfrag.finetune.export import export
from selfrag.runtime.settings import Settings

PARAGRAPH = "[Retrieval]<paragraph>The first sentence. The second sentence.</paragraph>"


class Curation:
    def __init__(self, client, folder, **settings):
        self.client = client
        self.folder = folder
        self.finetune = {"name_model": "none", "supported_share": 0}
        self._settings = settings

    @property
    def settings(self):
        return Settings(data_dir=self.folder / "finetune", finetune=self.finetune, **self._settings)

    def run(self, client=None):
        return dict(service.curate(self.settings, client or self.client, threading.Event()))

    def export(self, form="self-rag", tenant="default"):
        """Return the rows of both splits."""
        self.card = export(self.settings, tenant, form, self.folder / "out.jsonl")
        files = [self.folder / file["name"] for file in self.card["files"].values()]
        self.splits = [[json.loads(line) for line in path.read_text().splitlines()] for path in files]
        return [row for split in self.splits for row in split]

    def outputs(self):
        """Curate, and return the outputs in the self-rag format, with the usual paragraph shortened."""
        self.run()
        return [row["output"].replace(PARAGRAPH, "P") for row in self.export()]
