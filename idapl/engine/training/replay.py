"""On a GPU, launching a step's thousand small kernels takes far longer than running them.

So the forward and backward passes are recorded once, as a CUDA graph, and then replayed.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from idapl.methods.method import Losses


class Replayed:
    """Stands in for `differentiate`, which must replace the gradients and change nothing else."""

    def __init__(self, differentiate: Callable[[Tensor, Tensor], Losses]) -> None:
        self.differentiate = differentiate
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, inputs: Tensor, targets: Tensor) -> Losses:
        """Every batch has the first one's shape. The next call overwrites the losses."""
        with torch.cuda.device(targets.device):  # streams and graphs belong to the current GPU
            self.graph = self.graph or self._record(inputs, targets)
            self.inputs.copy_(inputs)
            self.targets.copy_(targets)
            self.graph.replay()
        return self.losses

    def _record(self, inputs: Tensor, targets: Tensor) -> torch.cuda.CUDAGraph:
        self.inputs, self.targets = inputs.clone(), targets.clone()
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # whatever is set up on first use must not be recorded
            self.differentiate(self.inputs, self.targets)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self.losses = self.differentiate(self.inputs, self.targets)
        return graph
