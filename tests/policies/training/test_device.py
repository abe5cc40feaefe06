import pytest
import torch

from touchgym.policies.training import device


def test_bfloat16_is_automatic_only_with_hardware_support(monkeypatch):
    for capabilities, expected in (({"avx2": True}, False), ({"avx512_bf16": True}, True), ({"amx_bf16": True}, True)):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda capabilities=capabilities: capabilities)
        assert device.should_use_bfloat16("auto", torch.device("cpu")) is expected
    with pytest.raises(ValueError, match="cannot use cuda:99"):
        device.resolve_device("cuda:99")
