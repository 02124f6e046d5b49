"""Where torch computes. Runs in the child."""

import ctypes
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from loky import cpu_count

if TYPE_CHECKING:
    import torch

_DRIVERS = "libcuda.so.1", "nvcuda.dll", "libze_loader.so.1"
"""NVIDIA's on Linux and on Windows, and Intel's on Linux."""
_AMD_DRIVER = Path("/dev/kfd")


def device() -> "torch.device":
    """A GPU if there is one. It also takes back the cores, which ultralytics leaves at one."""
    import torch

    torch.set_num_threads(cpu_count(only_physical_cores=True))
    return _working_gpu() or torch.device("cpu")


def gpu() -> "torch.device | None":
    """The GPU, for work that needs no torch without one: importing torch takes seconds."""
    return _working_gpu() if _has_driver() else None


def has_bfloat16(where: "torch.device") -> bool:
    """Whether the hardware itself does half precision, which then takes half the time."""
    import torch

    if where.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return where.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


@cache
def _has_driver() -> bool:
    for name in _DRIVERS:
        with suppress(OSError):
            return bool(ctypes.CDLL(name))
    return _AMD_DRIVER.exists() or (platform.system(), platform.machine()) == ("Darwin", "arm64")


@cache
def _working_gpu() -> "torch.device | None":
    """torch also offers a card that is full, or too old for its build, so this tries it."""
    import torch

    if where := torch.accelerator.current_accelerator(check_available=True):
        with suppress(RuntimeError):
            pixel = torch.ones(1, 1, 1, 1, device=where)
            torch.nn.functional.conv2d(pixel, pixel).item()
            return where
    return None
