"""Any float32 Keras backbone: through tf2onnx, unless it is our own MobileNet."""

import logging
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf
from tf2onnx import optimizer, tf_loader, tfonnx

from keras_attr.backbones import Backbone, mobilenet
from keras_attr.errors import NotConvertible, first_line
from keras_attr.onnx_graphs import convolutions
from keras_attr.presets import SMALLEST_BATCH

_OPSET = 18  # The newest that tf2onnx writes.
_TOLERANCE = 0.01  # Keras on a GPU multiplies with fewer bits.

# It logs each step, and a traceback for what it then raises.
logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)


def converted(backbone: Backbone) -> bytes:
    if backbone.network.name == mobilenet.NAME:
        _check(content := convolutions.image_graph(backbone), backbone)
        return content
    size = backbone.image_size
    traced = tf.function(backbone.with_earlier_maps, autograph=False).get_concrete_function(
        tf.TensorSpec((1, size, size, 3), tf.uint8, "pixels")
    )
    # TensorFlow lays a dict out in the order of its keys.
    outputs = [tensor.name for tensor in traced.outputs]
    names = dict(zip(outputs, sorted(traced.structured_outputs), strict=True))
    try:
        # These are the steps of `from_function`, less its copy of the weights at each optimisation.
        with tf.device("/cpu:0"):
            frozen = tf_loader.from_function(traced, ["pixels:0"], outputs)
        with tf.Graph().as_default() as imported:
            tf.import_graph_def(frozen, name="")
            graph = tfonnx.process_tf_graph(
                imported,
                opset=_OPSET,
                custom_op_handlers={"Erfc": (_erfc, [])},
                input_names=["pixels:0"],
                output_names=outputs,
                tensors_to_rename={"pixels:0": "pixels", **names},
            )
        graph = optimizer.optimize_graph(graph, catch_errors=False)
        content = graph.make_model("keras_attr").SerializeToString()
        _check(content, backbone)
    except Exception as error:  # tf2onnx has no error class of its own.
        raise NotConvertible(f"This backbone has no ONNX form: {first_line(error)}") from error
    return content


def _check(content: bytes, backbone: Backbone) -> None:
    """Compares the graph with Keras, since tf2onnx keeps unknown operations without raising."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    shape = (SMALLEST_BATCH, backbone.image_size, backbone.image_size, 3)
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for name, batch in backbone(pixels, training=False).items():
        (given,), expected = session.run([name], {"pixels": pixels[:1]}), batch[:1]
        if np.linalg.norm(given - expected) > _TOLERANCE * (1 + np.linalg.norm(expected)):
            raise ValueError(f"the converted graph does not give the same {name} as Keras")


def _erfc(graph: Any, node: Any, name: str, arguments: list[Any]) -> None:
    """Keras's exact GELU uses erfc(x), which is 1 − erf(x). ONNX has only the second."""
    one = graph.make_const(f"{node.name}_one", np.array(1, np.float32))
    erf = graph.make_node("Erf", [node.input[0]])
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
