"""Apple's GPUs have no float64. None is at hand, so a kind of tensor stands in for one."""

import numpy as np
import pytest
import torch

from oneread.task import InputError
from oneread.training.baselines.fixed import Ridge
from oneread.training.data.spec import parse_spec
from oneread.training.metrics import Errors
from oneread.training.model.health import latent_health
from tests.training import logs


class WithoutFloat64(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        with torch._C.DisableTorchFunctionSubclass():
            if any(getattr(part, "dtype", None) == torch.float64 for part in (*args, result)):
                raise TypeError("this device has no float64")
        return result


def on_device(model):
    for module in model.modules():
        for tensors in (module._parameters, module._buffers):
            tensors.update({k: v.detach().as_subclass(WithoutFloat64) for k, v in tensors.items()})
    return model


def test_latents_are_judged_on_the_cpu():
    latents = torch.randn(50, 3, 8, generator=torch.Generator().manual_seed(0))
    with pytest.raises(TypeError, match="no float64"):
        latents.as_subclass(WithoutFloat64).double()
    assert latent_health(latents.as_subclass(WithoutFloat64)) == latent_health(latents)


def test_ridge_and_its_intervals_are_fitted_on_the_cpu(source):
    _, windows = logs.windows(source)
    model = on_device(Ridge(parse_spec(logs.DATA)))
    model.fit(windows, windows.spread(64))
    model.fit_variance(Errors.of(np.zeros((1, 3, 3)), np.full((1, 3, 3), 2.0)))
    assert model.weight.any()
    np.testing.assert_allclose(model.log_var.cpu(), np.log(4), rtol=1e-6)


@pytest.mark.parametrize("device", ["cuda:99", "mps"])
def test_a_missing_gpu_is_named(source, tmp_path, monkeypatch, device):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match=f"no device {device}"):
        logs.train(source, tmp_path / "out", logs.QUICK, device=device)
