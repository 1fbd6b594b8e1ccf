"""Stored tensors, each named by everything that decides its value."""

from collections.abc import Iterable, Mapping

import safetensors.torch
from torch import Tensor

from idapl.support.store.entries import Entries


class Store(Entries):
    """`Entries` that are tensors."""

    def get(self, names: Iterable[str]) -> dict[str, Tensor]:
        """Those that are there and whole, on the CPU."""
        found = self.read(names).items()
        return {name: safetensors.torch.load(entry)["features"] for name, entry in found}

    def put(self, features: Mapping[str, Tensor]) -> None:
        """Stores them if it can."""
        if self.writable:
            saved = (
                safetensors.torch.save({"features": t.contiguous()}) for t in features.values()
            )
            self.write(dict(zip(features, saved, strict=True)))
