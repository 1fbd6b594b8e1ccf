"""Groups examples that are near-copies in feature space, such as the frames of a video."""

import torch
from torch import Tensor

CLOSENESS = 0.5  # of a class's median squared distance
_LONGEST_CHAIN = 32  # or a twentieth of a large class
_ROWS_AT_ONCE = 1024


def with_look_alikes(features: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
    """`groups`, merged wherever two examples of one class are far closer than most. From zero."""
    groups = groups.unique(return_inverse=True)[1]
    classes = labels.argsort(stable=True).split(labels.bincount().tolist())
    pairs = [members[_close_pairs(features[members])] for members in classes if len(members) > 2]
    if not pairs:
        return groups
    merged = _components(groups[torch.cat(pairs)], len(groups))[groups]
    return merged.unique(return_inverse=True)[1] if merged.any() else groups  # never one alone


def _close_pairs(features: Tensor) -> Tensor:
    """(pairs, 2). A large part of a class is no chain of copies, but how the class looks."""
    squares = features.square().sum(1)
    found: list[Tensor] = []
    limit, gaps = torch.zeros(()), []
    for rows in torch.randperm(len(features)).split(_ROWS_AT_ONCE):
        distances = squares[rows, None] + squares - 2 * features[rows] @ features.T
        distances[torch.arange(len(rows)), rows] = torch.nan
        if not found:
            limit = CLOSENESS * distances.nanmedian()
        # A few neighbours are enough to join a chain, and keep the pairs from growing as a square.
        nearest = distances.nan_to_num(torch.inf).topk(min(8, len(features)), largest=False)
        found.append(torch.stack(torch.broadcast_tensors(rows[:, None], nearest.indices), dim=-1))
        gaps.append(nearest.values)
    pairs, gap = torch.cat(found), torch.cat(gaps)
    most = max(2, min(len(features) // 2, _LONGEST_CHAIN), len(features) // 20)
    accepted = []
    for _ in range(4):  # a chain that is too long may hold shorter and tighter ones
        close = pairs[gap < limit]
        chains = _components(close, len(features))
        accepted.append(close[chains.bincount()[chains[close[:, 0]]] <= most])
        limit = limit / 2
    return torch.cat(accepted)


def _components(pairs: Tensor, count: int) -> Tensor:
    """For each of `count` nodes, the lowest node that `pairs` connect it to."""
    lowest = torch.arange(count)
    ends, others = pairs.flatten(), pairs.flip(1).flatten()
    while True:
        lower = lowest.scatter_reduce(0, ends, lowest[others], "amin")
        if lower.equal(lowest):
            return lowest
        lowest = lower[lower]
