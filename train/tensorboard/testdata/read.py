"""Prints, as JSON, the scalars that TensorBoard's own reader finds in each folder.

Each tag maps to its [step, value] pairs. This is the reader behind TensorBoard's
web page when it runs with --load_fast=false.
"""

import json
import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def curves(folder: str) -> dict[str, list[tuple[int, float]]]:
    run = EventAccumulator(folder, size_guidance={"tensors": 0})
    run.Reload()
    return {
        tag: [(point.step, float(make_ndarray(point.tensor_proto))) for point in run.Tensors(tag)]
        for tag in run.PluginTagToContent("scalars")
    }


if __name__ == "__main__":
    print(json.dumps([curves(folder) for folder in sys.argv[1:]]))
