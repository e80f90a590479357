"""The training loop."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from ruld.core.estimator import Infer
from ruld_trainer.batches import Batch
from ruld_trainer.network import Network
from ruld_trainer.presets import Preset

WARM_UP = 0.05  # of the steps
AVERAGE_EVERY = 8  # steps
AVERAGED_SHARE = 0.05  # of the steps: the memory of the weights' moving average


def fit(
    network: Network, stream: Iterator[Batch], preset: Preset, steps: int, on_step: Callable[[], None]
) -> Network:
    """Train `network` in place, and return the moving average of its weights, on the CPU."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device).train()
    parameters = list(network.parameters())
    optimiser = torch.optim.AdamW(
        parameters, preset.learning_rate, weight_decay=preset.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP), 1)
    )
    decay = max(0.0, 1 - AVERAGE_EVERY / (AVERAGED_SHARE * steps))
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    for step, batch in zip(range(steps), stream, strict=False):
        window, context, remaining, failed = (
            torch.from_numpy(part).to(device) for part in vars(batch).values()
        )
        network.head.loss(network.encode(window, context), remaining, failed).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if (steps - 1 - step) % AVERAGE_EVERY == 0:
            average.update_parameters(network)
        on_step()
    network.load_state_dict(average.module.state_dict())
    return network.cpu().eval()


def infer_with(network: Network) -> Infer:
    @torch.no_grad()
    def infer(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        window, context = (torch.from_numpy(inputs[name]).split(512) for name in ("window", "context"))
        return torch.cat([network(*part) for part in zip(window, context, strict=True)]).numpy()

    return infer
