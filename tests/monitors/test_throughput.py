import pytest
import torch

import steplog
from steplog.monitors.throughput import dense_peak


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_rates_leave_out_the_warm_up_and_pauses():
    clock = Clock()
    meter = steplog.Throughput(warmup=2, clock=clock)
    for _ in range(2):
        clock.now += 60
        assert meter.update(samples=8, tokens=100) == {}
    with meter.paused(), meter.paused():
        clock.now += 600
    clock.now += 0.5
    assert meter.update(samples=8, tokens=100) == {
        "throughput/steps_per_sec": 2,
        "throughput/samples_per_sec": 16,
        "throughput/tokens_per_sec": 200,
    }


def test_a_rate_covers_only_the_window():
    clock = Clock()
    meter = steplog.Throughput(window=2, clock=clock)
    for seconds, tokens in ((1, 5), (9, 5), (1, 10), (3, 30)):
        clock.now += seconds
        rates = meter.update(tokens=tokens)
    assert rates["throughput/tokens_per_sec"] == 10


def rates(**options):
    clock = Clock()
    meter = steplog.Throughput(clock=clock, **options)
    for clock.now in (1, 2, 3):
        meter.update(flops=8e12)
    return meter.rates()


def test_mfu_is_of_one_devices_peak():
    found = rates(devices=4, peak_flops=5e12)
    assert (found["throughput/device/flops_per_sec"], found["throughput/mfu"]) == (2e12, 0.4)


def test_there_is_no_mfu_without_a_known_peak(warnings, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    assert "throughput/mfu" not in rates() | rates(precision="bf16")
    assert ["pass peak_flops" in text for text in warnings()] == [True]


@pytest.mark.parametrize(
    ("device", "precision", "peak"),
    [
        ("NVIDIA H100 80GB HBM3", "bf16", 989.4e12),
        ("NVIDIA A100-SXM4-80GB", "tf32", 156e12),
        ("NVIDIA A100 80GB PCIe", "fp16", 312e12),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", "bf16", None),
        ("NVIDIA L40S", "bf16", None),
        ("Tesla T4", "bf16", None),
    ],
)
def test_a_peak_is_never_guessed(device, precision, peak):
    assert dense_peak(device, precision) == peak


def test_bad_input(warnings):
    for options in ({"window": 0}, {"precision": "int4"}, {"peak_flops": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            steplog.Throughput(**options)
    steplog.Throughput().update(tokens="many")
    assert "tokens must be a plain number" in warnings()[0]
