"""The one training loop."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from histoscope.geometry import Pixels


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def run(network: nn.Module, rgb: Pixels) -> Tensor:
    """Apply a network to a stack of images, in mixed precision where that is faster. The result is on the CPU."""
    device = next(network.parameters()).device
    images = torch.from_numpy(rgb).to(device).permute(0, 3, 1, 2).float()
    with torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device)):
        outputs: Tensor = network(images)
    return outputs.float().cpu()


def optimise(network: nn.Module, next_loss: Callable[[], Tensor], *, steps: int, learning_rate: float) -> Iterator[int]:
    """Run AdamW through one cycle, yielding the number of steps done after each. The caller may use the network."""
    network.to(device=best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps, pct_start=0.15)
    for step in range(1, steps + 1):
        network.train()
        optimiser.zero_grad()
        next_loss().backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        network.eval()
        yield step


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
