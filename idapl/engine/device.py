"""Which device a run works on, and how much memory it takes there."""

import contextlib
import ctypes
import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import torch

from idapl.backbone.description import Capability, describe_backbone
from idapl.backbone.linear import NATIVE_BF16
from idapl.config.tree import Config, flatten
from idapl.errors import IdaplError


def device_of(cfg: Config) -> str:
    """MODEL.DEVICE, which must work. `auto` is `cuda` if that is wanted and works, else `cpu`."""
    if (device := cfg.MODEL.DEVICE) == "auto":
        return "cuda" if cfg.USE_CUDA and not _why_not("cuda") else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", device):
        raise IdaplError(f"MODEL.DEVICE must be auto, cpu, cuda, cuda:N or mps, not {device!r}.")
    if device.startswith("cuda") and not cfg.USE_CUDA:
        raise IdaplError(f"MODEL.DEVICE {device} contradicts USE_CUDA False.")
    if device != "cpu" and (reason := _why_not(device)):
        raise IdaplError(f"MODEL.DEVICE {device} cannot be used: {reason}.")
    return device


def settled_precision(cfg: Config) -> str:
    """MODEL.PRECISION as a model keeps it: `fast` is bf16 where that is faster, and else `auto`."""
    if cfg.MODEL.PRECISION != "fast":
        return cfg.MODEL.PRECISION
    # Plain transformers keep their speed in bf16 when the model moves to an older processor.
    plain = Capability.TUNED_TOWERS in describe_backbone(cfg.MODEL.BACKBONE.NAME).capabilities
    return "bf16" if plain and device_of(cfg) == "cpu" and NATIVE_BF16 else "auto"


def precision_of(cfg: Config) -> str:
    """The precision in effect."""
    if (precision := settled_precision(cfg)) != "auto":
        return precision
    full = any(key.endswith(".PREC") and value == "fp32" for key, value in flatten(cfg).items())
    return "fp32" if full or not device_of(cfg).startswith("cuda") else "fp16"


def device_name(device: str) -> str:
    """As results record it."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device == "mps" else f"CPU, {torch.get_num_threads()} threads"


def device_line(cfg: Config) -> tuple[str, bool]:
    """The first line of a run, and whether all is well: it tells of a GPU that cannot be used."""
    device = device_of(cfg)
    line = f"Device: {device_name(device)}."
    if (device, cfg.MODEL.DEVICE) == ("cpu", "auto") and cfg.USE_CUDA and _gpu_is_present():
        return f"{line} A GPU is present but cannot be used: {_why_not('cuda')}.", False
    return line, True


@functools.cache
def _why_not(device: str) -> str:
    """Empty if that GPU works."""
    if device == "mps":
        return "" if torch.backends.mps.is_available() else "PyTorch finds no Apple GPU"
    if torch.cuda.is_available():
        if (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
            return f"the last GPU that PyTorch finds is cuda:{count - 1}"
        try:
            torch.ones(1, device=device).item()
        except RuntimeError as error:  # such as a card too old or too new for this build
            return str(error).splitlines()[0]
        return ""
    if torch.backends.mps.is_available():
        return "an Apple GPU is untried, and is used only with MODEL.DEVICE mps"
    if not torch.version.cuda:
        return "this PyTorch was built without CUDA"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"PyTorch finds none with CUDA_VISIBLE_DEVICES={visible!r}"
    return f"this PyTorch needs a driver for CUDA {torch.version.cuda}"


def _gpu_is_present() -> bool:
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        return True
    if not (program := shutil.which("nvidia-smi")):
        return False
    try:
        answer = subprocess.run([program, "-L"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return answer.startswith(b"GPU") or b"mismatch" in answer  # of the driver and its library


class PeakMemory:
    """The most memory in use from now on: on the GPU, or else in the whole process."""

    def __init__(self, device: str) -> None:
        self.device, self.on_gpu = device, device.startswith("cuda")
        self.earlier = 0.0  # a peak that could not be forgotten
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats(device)
        elif not _forget_peak():
            self.earlier = _process_peak_mib()

    def mib(self) -> float | None:
        """None if the system does not tell, or if an earlier run's peak hides this one's."""
        if self.on_gpu:
            return torch.cuda.max_memory_allocated(self.device) / 2**20
        return peak if (peak := _process_peak_mib()) > self.earlier else None


def _forget_peak() -> bool:
    """Only Linux can."""
    if sys.platform != "linux":
        return False
    with contextlib.suppress(AttributeError):  # glibc keeps what earlier runs have freed
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True


def _process_peak_mib() -> float:
    if sys.platform == "linux":  # getrusage would also count the program that started this one
        found = re.search(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())
        return int(found[1]) / 2**10 if found else 0.0
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return 0.0
