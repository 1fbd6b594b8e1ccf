"""Noun filtration: a caption's labels are the classes that it mentions."""

import functools
import re
from collections.abc import Sequence

import simplemma

from idapl.categories import normalised

# simplemma gives a word one lemma. For these it picks a verb's: ski, leave, buss and bear.
_LEMMAS = {"skies": "sky", "leaves": "leaf", "busses": "bus", "bare": "bare"}


@functools.lru_cache(maxsize=1 << 17)
def _lemma(word: str) -> str:
    return _LEMMAS.get(word) or simplemma.lemmatize(word, lang="en").casefold()


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", normalised(text))


class NounFilter:
    """Gives the numbers of the classes that a caption mentions."""

    def __init__(self, terms: Sequence[Sequence[str]]) -> None:
        """`terms[c]` are the names of class c. "cell phone" stands for "cellphone" too."""
        self.labels: dict[tuple[str, ...], set[int]] = {}
        for label, names in enumerate(terms):
            for words in filter(None, map(_words, names)):
                for spelling in (tuple(words), ("".join(words),)):
                    self.labels.setdefault(spelling, set()).add(label)
        self.longest = max(map(len, self.labels), default=1)

    def __call__(self, caption: str) -> tuple[int, ...]:
        """Longer terms go first and use up their words: a "hot dog" is no "dog"."""
        words = _words(caption)
        lemmas = [_lemma(word) for word in words]
        found: set[int] = set()
        for length in range(self.longest, 0, -1):
            for start in range(len(words) - length + 1):
                span = slice(start, start + length)
                inflected = (*words[span][:-1], lemmas[span][-1])
                for term in (tuple(words[span]), inflected, tuple(lemmas[span])):
                    if term in self.labels:
                        found |= self.labels[term]
                        words[span] = lemmas[span] = [""] * length
                        break
        return tuple(sorted(found))
