"""Where torch computes. Runs in the child."""

import torch
from loky import cpu_count


def device() -> torch.device:
    """A GPU if there is one. It also takes back the cores, which ultralytics leaves at one."""
    torch.set_num_threads(cpu_count(only_physical_cores=True))
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_bfloat16(where: torch.device) -> bool:
    """Whether the hardware itself does half precision, which then takes half the time."""
    if where.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return where.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
