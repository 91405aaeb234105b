"""Decides where the models run, and opens their graphs there."""

from pathlib import Path
from typing import Any

from selfrag.errors import PreconditionError

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def has_gpu() -> bool:
    import ctranslate2

    return bool(ctranslate2.get_cuda_device_count())


def graphs_use_gpu(device: str) -> bool:
    """Whether the critics and embedders run on a GPU, under this value of SELFRAG_MODELS__DEVICE."""
    import onnxruntime

    # ONNX Runtime lists the providers that it was built with, even on a machine with no GPU.
    usable = device != "cpu" and _CUDA in onnxruntime.get_available_providers() and has_gpu()
    if device == "cuda" and not usable:
        raise PreconditionError(
            "cannot run the critics and embedders on a GPU: that needs one, and the package onnxruntime-gpu "
            "in place of onnxruntime; or set SELFRAG_MODELS__DEVICE=cpu"
        )
    return usable


def open_session(path: Path, threads: int, *, gpu: bool = False) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # A thread that spins after a run would take a core from the next model.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3
    if not gpu:
        # On a CPU this fused operator is several times slower than the two that it replaces.
        slower = ["SkipLayerNormFusion"]
        return onnxruntime.InferenceSession(str(path), options, [_CPU], disabled_optimizers=slower)
    session = onnxruntime.InferenceSession(str(path), options, [_CUDA, _CPU])
    # ONNX Runtime falls back to the CPU, where a float graph would be slower than the int8 one.
    if _CUDA not in session.get_providers():
        raise PreconditionError(
            "ONNX Runtime could not start on the GPU; install the CUDA and cuDNN libraries that its "
            "warning names, or set SELFRAG_MODELS__DEVICE=cpu"
        )
    return session
