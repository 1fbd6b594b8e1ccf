"""A model's encoder and scorer for its own classes, saved so that predicting needs no text."""

from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.backbone.restorable import Restorable

_ROLES = ("encoder", "scorer")


@dataclass(frozen=True)
class Predictor:
    """For each role, the name of a `Restorable` class and the arguments that rebuild it."""

    kinds: dict[str, str]
    arguments: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, encoder: Encoder, scorer: nn.Module) -> Self | None:
        """None if either part is more than its arguments."""
        kinds, arguments = {}, {}
        for role, part in zip(_ROLES, (encoder, scorer), strict=True):
            if not isinstance(part, Restorable):
                return None
            kinds[role], arguments[role] = type(part).__name__, part.arguments()
        return cls(kinds, arguments)

    def built(self, clip: Clip) -> tuple[Any, Any]:
        """The encoder and the scorer, on the backbone's device."""
        encoder = Restorable.kinds[self.kinds["encoder"]](clip, **self.arguments["encoder"])
        scorer = Restorable.kinds[self.kinds["scorer"]](**self.arguments["scorer"])
        return encoder.to(clip.device), scorer.to(clip.device)

    def taken_apart(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What goes into a file's header, and what goes among its tensors."""
        header: dict[str, Any] = {role: {"kind": self.kinds[role]} for role in _ROLES}
        tensors = {}
        for role in _ROLES:
            for name, value in self.arguments[role].items():
                if isinstance(value, Tensor):
                    tensors[f"{role}.{name}"] = value
                else:
                    header[role][name] = value
        return header, tensors

    @classmethod
    def put_together(cls, header: dict[str, Any], tensors: dict[str, Tensor]) -> Self | None:
        """The reverse of `taken_apart`. None if this release has no such parts."""
        arguments = {role: dict(header[role]) for role in _ROLES}
        kinds = {role: arguments[role].pop("kind") for role in _ROLES}
        for key, tensor in tensors.items():
            role, name = key.split(".")
            arguments[role][name] = tensor
        return cls(kinds, arguments) if set(kinds.values()) <= Restorable.kinds.keys() else None
