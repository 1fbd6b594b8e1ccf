"""A backbone's own tokenizer: its word pieces, and the special tokens that go around them."""

import bisect
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idapl.backbone import catalogue, hub
from idapl.backbone.architectures import text_settings
from idapl.backbone.names import HUB
from idapl.backbone.optional import import_transformers
from idapl.backbone.sources import Source
from idapl.errors import IdaplError
from idapl.support.files import read_json, read_text
from idapl.support.store.facts import Version, remembered

_MOST_STORED = 20_000  # texts of one command; captions come in hundreds of thousands
_WORD = "a"  # any word will do, to see what a tokenizer puts around it and after it


@dataclass(frozen=True)
class Tokenizer:
    """A text that the tower reads is `start`, word pieces, `end`, padding and `tail`."""

    encode: Callable[[str], list[int]]  # a text's word pieces
    decode: Callable[[list[int]], str]
    length: int  # of a padded text
    start: list[int]
    end: list[int]
    pad: int
    tail: list[int]

    def __deepcopy__(self, _: dict) -> "Tokenizer":
        return self  # it is large and never changes, so copies of a tower share it

    @property
    def room(self) -> int:
        """How many word pieces a text may have."""
        return self.length - len(self.start) - len(self.end) - len(self.tail)

    def continuation(self, text: str) -> list[int]:
        """Its pieces after other words. Many vocabularies join the space to the next word."""
        return self.encode(f"{_WORD} {text}")[len(self.encode(_WORD)) :]

    def readable(self, text: str) -> str:
        """The words of a text whose pieces all fit the room."""
        if len(self.encode(text)) <= self.room:
            return text
        # Chinese, Japanese and Thai have no spaces, so there a text may be cut after any sign.
        words = re.finditer(
            r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+|\S", text
        )
        ends = [word.end() for word in words]
        count = bisect.bisect_right(ends, self.room, key=lambda end: len(self.encode(text[:end])))
        return text[: ends[count - 1]] if count else ""

    def padded(self, tokens: Sequence[int]) -> list[int]:
        """A text with its start and end, as open_clip's tokenizer would return it."""
        return [*tokens, *[self.pad] * (self.length - len(tokens) - len(self.tail)), *self.tail]


def load_tokenizer(source: Source) -> Tokenizer:
    """The tokenizer that open_clip gives the model. Most need no transformers."""
    settings = text_settings(source.architecture)
    options = dict(settings.get("tokenizer_kwargs") or {})
    length, name = settings.get("context_length", 77), settings.get("hf_tokenizer_name")
    if settings.get("tokenizer_type") == "tiktoken":
        import open_clip  # slow to import

        place = f"local-dir:{source.folder}" if source.folder else HUB + source.repository
        return _of_open_clip(open_clip.get_tokenizer(source.model or place), length)
    if not name:
        return _of_open_clip(catalogue.part("tokenizer").SimpleTokenizer(**options), length)
    if source.folder and any(source.folder.glob("tokenizer*")):
        name = str(source.folder)

    # transformers adds steps of its own for some encoders, such as NLLB's token for the language.
    plain = not settings.get("hf_model_name") and not settings.get("tokenizer_mode")
    if plain and set(options) <= {"clean", "strip_sep_token"}:
        file = _file(name, "tokenizer.json")
        if file:
            return _of_file(file, _file(name, "tokenizer_config.json"), length, **options)
    import_transformers(f"The tokenizer {name}")
    options |= {"tokenizer_mode": settings.get("tokenizer_mode"), "trust_remote_code": False}
    try:
        return _of_open_clip(
            catalogue.part("tokenizer").HFTokenizer(name, length, **options), length
        )
    except (OSError, ValueError) as error:
        raise IdaplError(f"Cannot load the tokenizer {name}. {hub.first_line(error)}") from None


def _file(place: str, name: str) -> Path | None:
    if not Path(place).is_dir():
        return hub.fetch(place, name)
    return Path(place, name) if Path(place, name).is_file() else None


def _of_open_clip(tokenizer: Any, length: int) -> Tokenizer:
    start, end = _around(tokenizer.encode(_WORD), tokenizer.encode(_WORD, add_special_tokens=True))
    tail = [end.pop()] if getattr(tokenizer, "tokenizer_mode", "") == "clips" else []
    decode = functools.partial(tokenizer.decode, stop_at_eos=False)
    return Tokenizer(
        tokenizer.encode, decode, length, start, end, tokenizer.pad_token_id or 0, tail
    )


def _of_file(
    file: Path,
    config: Path | None,
    length: int,
    clean: str = "whitespace",
    strip_sep_token: bool = False,
) -> Tokenizer:
    reader = _FileReader(file, clean)
    start, end = _around(reader.encode(_WORD), reader.encode(_WORD, special=True))
    named = read_json(config).get("pad_token") if config else None
    if isinstance(named, dict):
        named = named["content"]
    # The files of BERT's and RoBERTa's families leave the padding token to their usual names.
    pads = [reader.token(name) for name in ([named] if named else ["[PAD]", "<pad>"])]
    pad = next((token for token in pads if token is not None), None)
    if pad is None:
        raise IdaplError(f"{file.with_name('tokenizer_config.json')} must name a known pad_token.")
    if strip_sep_token:
        end = [pad] * len(end)
    return Tokenizer(reader.encode, reader.decode, length, start, end, pad, [])


class _FileReader:
    """A tokenizer.json, read by the tokenizers library alone.

    That takes seconds for a large vocabulary, so its answers are stored, and it may not be needed.
    """

    def __init__(self, file: Path, clean: str) -> None:
        self.file, self.clean = file, catalogue.part("tokenizer").get_clean_fn(clean)
        self.version, self.asked = Version.of(file, file.stat()), 0

    @functools.cached_property
    def backend(self) -> Any:
        import tokenizers

        file, content = self.file, read_text(self.file)
        try:
            backend: Any = tokenizers.Tokenizer.from_str(content)
            if hasattr(backend, "compile"):  # from version 1.0
                backend.padding = backend.truncation = None
                backend = backend.compile()
            else:
                backend.no_padding()
                backend.no_truncation()
        except Exception as error:  # versions before 1.0 raise the bare class
            raise IdaplError(f"{file}: not a readable tokenizer ({error}).") from None
        return backend

    def encode(self, text: str, special: bool = False) -> list[int]:
        cleaned = self.clean(text)
        return self._answer(
            lambda: self.backend.encode(cleaned, add_special_tokens=special).ids, cleaned, special
        )

    def token(self, name: str) -> int | None:
        return self._answer(lambda: self.backend.token_to_id(name), name)

    def decode(self, tokens: list[int]) -> str:
        return self.backend.decode(tokens, skip_special_tokens=False)

    def _answer(self, find: Callable[[], Any], *question: object) -> Any:
        self.asked += 1
        if self.asked > _MOST_STORED:
            return find()
        return remembered("tokens", self.version, find, *question)


def _around(pieces: list[int], whole: list[int]) -> tuple[list[int], list[int]]:
    """The special tokens before and after `pieces` in `whole`."""
    at = next(at for at in range(len(whole)) if whole[at : at + len(pieces)] == pieces)
    return whole[:at], whole[at + len(pieces) :]
