import numpy as np
import pytest
import torch
from msgspec.structs import replace

from ruld.model.estimates import Evidence, calibrated
from ruld_trainer.calibration.intervals import HeldOut, calibrate
from ruld_trainer.data.survival import censored_quantile
from ruld_trainer.fitting.batches import Minibatch
from ruld_trainer.networks.bands import LOGITS, Bands
from ruld_trainer.networks.heads import PointHead
from ruld_trainer.networks.network import LastCycleAttention, Network
from ruld_trainer.networks.presets import PRESETS


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_reference_preset_is_the_published_design(bundle):
    network = Network(bundle.spec, PRESETS["reference"])
    assert size(network.convolutions[:2]) == 3392
    assert size(network.convolutions) == pytest.approx(53_000, rel=0.01)
    assert size(network) == pytest.approx(3_500_000, rel=0.03)


def test_attention_for_the_last_cycle_equals_torchs_full_attention():
    torch.manual_seed(0)
    ours, full = LastCycleAttention(16, 4, 10), torch.nn.MultiheadAttention(16, 4)
    projections = (ours.query, ours.key, ours.value)
    full.in_proj_weight.data = torch.cat([each.weight for each in projections])
    full.in_proj_bias.data = torch.cat([each.bias for each in projections])
    full.out_proj.load_state_dict(ours.out.state_dict())
    cycles = torch.randn(10, 3, 16)
    torch.testing.assert_close(ours(cycles), ours.norm(cycles + full(cycles, cycles, cycles)[0])[-1])


def test_an_even_distribution_has_the_mean_and_quantiles_that_it_should():
    logits = torch.zeros(1, LOGITS)
    logits[0, -1] = -100
    assert Bands(100)(logits)[0].tolist() == pytest.approx([50, 5, 95], abs=0.01)


def test_the_reference_head_punishes_a_censored_label_only_from_below(bundle):
    head = PointHead(1, bundle.spec)
    head.rul.weight.data[:], head.rul.bias.data[:] = 1 / 125, 0

    def loss(estimate, failed):
        batch = Minibatch(None, None, torch.tensor([40.0]), torch.tensor([failed]), None)
        return head.loss(torch.tensor([[estimate]]), batch).item()

    assert loss(100.0, failed=False) == 0
    assert min(loss(10.0, failed=False), loss(100.0, failed=True)) > 100


def test_a_quantile_allows_for_values_that_are_only_lower_bounds():
    random = np.random.default_rng(0)
    values, cuts = random.uniform(0, 100, 20_000), random.uniform(0, 130, 20_000)
    assert censored_quantile(np.minimum(values, cuts), values <= cuts, np.ones(20_000), 0.7) == pytest.approx(
        70, abs=1.5
    )


@pytest.mark.parametrize("claimed", [1, 30], ids=["too sure", "too unsure"])
def test_calibration_brings_any_interval_to_ninety_percent(bundle, claimed):
    random = np.random.default_rng(0)

    def sample(count=20_000):
        rul = random.uniform(20, 90, count)
        outputs = np.stack((rul, rul - claimed, rul + claimed), axis=1)
        truth = rul + rul / 8 * random.standard_normal(count)
        return HeldOut(np.arange(count), outputs, np.zeros(count, int), truth, np.ones(count, bool))

    spec = replace(
        bundle.spec, intervals=calibrate(125, dict.fromkeys(Evidence, sample()), failures=1000, miss=0.1)
    )
    fresh = sample()
    rul, low, high = calibrated(spec, fresh.outputs, fresh.evidence).T
    covered = (low <= fresh.remaining) & (fresh.remaining <= high)
    assert [covered[rul < 50].mean(), covered[rul >= 50].mean()] == pytest.approx([0.9, 0.9], abs=0.025)
