"""Modules that score images against class features computed once."""

from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.restorable import Restorable


def constant(tensor: Tensor) -> nn.Parameter:
    """A copy that moves with its module and learns nothing."""
    return nn.Parameter(tensor.detach().clone(), requires_grad=False)


class LinearScorer(Restorable):
    """features Wᵀ + b."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight = constant(weight)  # (classes, features)
        self.bias = constant(weight.new_zeros(len(weight)) if bias is None else bias)

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)


def attend_to_regions(cosines: Tensor, sharpness: float | Tensor, values: Tensor) -> Tensor:
    """Pools `values` (inputs, regions, classes), favouring the regions that resemble each class."""
    return ((sharpness * cosines).softmax(dim=1) * values).sum(dim=1)
