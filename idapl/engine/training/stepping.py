"""One gradient step, in whichever precision and on whichever device."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.amp import GradScaler

from idapl.config.tree import Config
from idapl.engine.training.optimisation import build_optimizer
from idapl.engine.training.replay import Replayed
from idapl.errors import IdaplError
from idapl.methods.method import Losses, Method


class Stepper:
    """A method's optimiser, and all else that a step needs."""

    def __init__(self, method: Method, optim: Config) -> None:
        parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
        if not parameters:
            raise IdaplError(f"{type(method).__name__} has `losses`, but no parameter to train.")
        self.optimizer = build_optimizer(parameters, optim)
        device, half = method.clip.device.type, method.clip.precision == "fp16"
        # From the usual 65,536 the scale would take several skipped steps to fall, of very few.
        self.scaler = scaler = GradScaler(device, 256.0, enabled=half)

        def differentiate(inputs: Any, targets: Tensor) -> Losses:
            losses = method.losses(inputs, targets)
            method.zero_grad()
            method.backward({name: scaler.scale(loss) for name, loss in losses.items()})
            return {name: loss.detach() for name, loss in losses.items()}

        self.differentiate: Callable[[Any, Tensor], Losses] = differentiate
        if device == "cuda" and method.fixed_shapes:
            self.differentiate = Replayed(differentiate)

    def step(self, inputs: Any, targets: Tensor) -> Losses:
        """Updates the method on one batch, and returns its losses before the update."""
        losses = self.differentiate(inputs, targets)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return losses

    def set_rate(self, rate: float) -> None:
        """The learning rate of the steps that follow."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint needs, beside the method's own state."""
        return {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The reverse of `state_dict`."""
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])
