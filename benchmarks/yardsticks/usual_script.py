"""The baseline: paho, a deque for each engine, one torch call for each message, and nothing stored.

The weights are untrained, which costs the same. It neither screens nor works out a life's context.
"""

import json
import sys
from collections import defaultdict, deque

import numpy as np
import torch
from paho.mqtt.client import MQTTMessage

from benchmarks.yardsticks.echo import serve
from ruld.model.bundle import load_bundle
from ruld.model.context import context_size
from ruld_trainer.networks.network import Network
from ruld_trainer.networks.presets import PRESETS


def main(port: int, preset: str) -> None:
    torch.set_num_threads(1)
    spec = load_bundle(None).spec
    network, context = Network(spec, PRESETS[preset]).eval(), torch.zeros(1, context_size(spec))
    regimes, settings, size = spec.regimes, len(spec.settings), spec.features.window
    means = np.hstack((regimes.centroids, regimes.means))
    scales = np.hstack(
        (np.broadcast_to(regimes.setting_deviations, regimes.centroids.shape), regimes.deviations)
    )
    windows: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=size))

    def estimate(message: MQTTMessage) -> str:
        reading, window = json.loads(message.payload), windows[message.topic]
        values = np.array([reading[name] for name in spec.channels])
        regime = ((regimes.centroids - values[:settings]) ** 2).sum(axis=1).argmin()
        window.extend([(values - means[regime]) / scales[regime]] * (1 if window else size))
        with torch.inference_mode():
            rul = network(torch.from_numpy(np.array(window, np.float32))[None], context)[0, 0].item()
        return json.dumps({"cycle": reading["cycle"], "rul": rul})

    serve(port, estimate)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
