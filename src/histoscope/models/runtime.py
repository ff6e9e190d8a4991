"""Running an ONNX graph on the CPU with OpenVINO."""

import threading

import numpy as np
from numpy.typing import NDArray

from histoscope.geometry import Pixels
from histoscope.models.telemetry import block_telemetry

block_telemetry()

import openvino  # noqa: E402


class Graph:
    """A graph compiled for one shape of input, (images, height, width). Each calling thread runs it on one core."""

    def __init__(self, onnx: bytes, shape: tuple[int, int, int], *, workers: int) -> None:
        core = openvino.Core()
        model = core.read_model(onnx)
        model.reshape([shape[0], 3, shape[1], shape[2]])
        steps = openvino.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        settings = {
            "NUM_STREAMS": workers,
            "INFERENCE_NUM_THREADS": workers,
            "ENABLE_CPU_PINNING": False,
            # Left alone, some processors would round to bfloat16 and others not.
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._compiled = core.compile_model(steps.build(), "CPU", settings)
        self._per_thread = threading.local()

    def __call__(self, images: Pixels) -> NDArray[np.float32]:
        if not hasattr(self._per_thread, "request"):
            self._per_thread.request = self._compiled.create_infer_request()
        request = self._per_thread.request
        request.get_input_tensor().data[:] = images
        return np.asarray(request.infer()[0])
