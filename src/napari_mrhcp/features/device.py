"""Where torch computes. This module runs in the child process only."""

import torch
from loky import cpu_count


def device() -> torch.device:
    """A GPU if there is one. It also takes back the cores, which ultralytics leaves at one."""
    torch.set_num_threads(cpu_count(only_physical_cores=True))
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
