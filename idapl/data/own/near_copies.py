"""Groups images that differ only by compression or size, in time close to linear."""

from collections.abc import Iterator, Sequence

import numpy as np

from idapl.data.fingerprints import THUMBNAIL, Fingerprint

_DETAIL = 2.0  # the least root mean square of a thumbnail's edges; plainer images never match
_DISTANCE = 0.25  # between two images' edges, as a share of the weaker one's
_COLOUR = 4  # levels by which their mean red, green or blue may differ
_ORDERS = 24  # how many times the images are sorted to bring alike ones together
_BITS = 32  # of the hash that they are sorted by
_DIFFERING = 32  # of 128 hash bits; near-copies differ in about 10, and unrelated images in 64
_SLAB = 8192  # images at a time


def near_copy_groups(images: Sequence[Fingerprint]) -> list[list[int]]:
    """The positions of each set of two or more images that are near-copies of one another."""
    leaders = list(range(len(images)))

    def leader(n: int) -> int:
        while leaders[n] != n:
            leaders[n] = leaders[leaders[n]]
            n = leaders[n]
        return n

    for a, b in _alike(images):
        leaders[leader(a)] = leader(b)
    groups: dict[int, list[int]] = {}
    for n in range(len(images)):
        groups.setdefault(leader(n), []).append(n)
    return [group for group in groups.values() if len(group) > 1]


def _alike(images: Sequence[Fingerprint]) -> Iterator[list[int]]:
    """Pairs with the same thumbnail or, where that is too plain to tell, the same centre."""
    wholes = _stacked([image.thumbnail for image in images], THUMBNAIL, THUMBNAIL)
    centres = _stacked([image.centre for image in images], THUMBNAIL, THUMBNAIL)
    colours = _stacked([image.colour for image in images], 3)
    for thumbnails in (wholes, centres):
        for pairs in _neighbours(thumbnails):
            first, second = colours[pairs.T].astype(int)
            pairs = pairs[np.abs(first - second).max(1) <= _COLOUR]
            distance, weaker = _compared(thumbnails, pairs)
            pairs = pairs[(weaker >= _DETAIL) & (distance <= _DISTANCE * weaker)]
            if thumbnails is centres:
                pairs = pairs[_compared(wholes, pairs)[0] <= _DETAIL]
            yield from pairs.tolist()


def _stacked(contents: list[bytes], *shape: int) -> np.ndarray:
    return np.frombuffer(b"".join(contents), np.uint8).reshape(-1, *shape)


def _compared(thumbnails: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the distance between their edges, and the strength of the weaker."""
    one, other = _edges(thumbnails[pairs[:, 0]]), _edges(thumbnails[pairs[:, 1]])
    return _strength(one - other), np.minimum(_strength(one), _strength(other))


def _neighbours(thumbnails: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs worth comparing, (pairs, 2): those close in the order of a random-hyperplane hash."""
    if len(thumbnails) < 2:
        return
    # RandomState's stream is the same in every NumPy, and so is the split.
    planes = np.random.RandomState(0).randn((THUMBNAIL - 1) ** 2, _ORDERS * _BITS).astype("f4")
    slabs = (thumbnails[start : start + _SLAB] for start in range(0, len(thumbnails), _SLAB))
    hashes = np.concatenate([np.packbits(_edges(s) @ planes > 0, 1) for s in slabs])
    starts = hashes[:, :16].copy()
    for column in hashes.view(">u4").T.astype(np.uint32):
        order = column.argsort(kind="stable")
        ordered = starts[order]
        for step in (1, 2, 3):
            differing = np.unpackbits(ordered[:-step] ^ ordered[step:], 1).sum(1, dtype=np.uint8)
            pairs = np.stack([order[:-step], order[step:]], 1)[differing <= _DIFFERING]
            yield from (pairs[start : start + _SLAB] for start in range(0, len(pairs), _SLAB))


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Differences between neighbouring pixels, so that lighting alone makes no images alike."""
    grey = thumbnails.astype(np.float32)
    edges = 2 * grey[:, :-1, :-1] - grey[:, 1:, :-1] - grey[:, :-1, 1:]
    return edges.reshape(-1, (THUMBNAIL - 1) ** 2)


def _strength(edges: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(edges).mean(1))
