"""Which provider and which graph the critics get. ONNX Runtime is a stand-in here, so no GPU is needed."""

from types import SimpleNamespace

import onnxruntime
import pytest

from selfrag.errors import PreconditionError
from selfrag.inference import devices, store
from selfrag.inference.encoder import Encoder
from selfrag.runtime.settings import ModelSettings

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@pytest.fixture
def load(monkeypatch, tmp_path):
    def converted(kind, _name, folder):
        folder.mkdir()
        (folder / store.MANIFEST).write_text(f'{{"kind": "{kind}"}}')

    def opened(device, *, built=True, gpu=True, starts=True):
        def session(_path, _options, providers, **_):
            return SimpleNamespace(get_providers=lambda: providers if starts else [CPU])

        monkeypatch.setattr(store, "_convert", converted)
        monkeypatch.setattr(devices, "has_gpu", lambda: gpu)
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU] if built else [CPU])
        monkeypatch.setattr(onnxruntime, "InferenceSession", session)
        encoder = Encoder("reader", "org/name", ModelSettings(cache_dir=tmp_path, device=device))
        return encoder.model.manifest["kind"], encoder._session.get_providers()[0]

    return opened


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_gpu_runs_the_float_graph(load, device):
    assert load(device) == ("float-reader", CUDA)


def test_the_cpu_runs_the_int8_graph(load):
    assert load("cpu") == load("auto", built=False) == load("auto", gpu=False) == ("reader", CPU)


@pytest.mark.parametrize("lacking", ["built", "gpu", "starts"])
def test_a_gpu_that_is_asked_for_is_never_silently_replaced(load, lacking):
    with pytest.raises(PreconditionError, match="SELFRAG_MODELS__DEVICE=cpu"):
        load("cuda", **{lacking: False})
