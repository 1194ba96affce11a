"""Working out a costly function of text only once for each distinct text."""

from __future__ import annotations

from collections.abc import Callable

from brewery import native
from brewery.lazy import pl

_MAX_TEXTS = 1 << 15
_MAX_BYTES_PER_TEXT = 128
_MIN_ROWS = 256


class TextMemo:
    """Caches results across the batches of a stage in one brewer. It turns off if there are too many distinct texts."""

    def __init__(self, function: Callable[[pl.Series], pl.Series]) -> None:
        self._function = function
        self._dictionary: native.Dictionary | None = native.Dictionary()
        self._results: pl.Series | None = None

    def __call__(self, texts: pl.Series) -> pl.Series:
        """A missing text must give a missing result."""
        if self._dictionary is None or len(texts) < _MIN_ROWS:
            return self._function(texts)
        is_short = self._results is not None or texts.estimated_size() < _MAX_BYTES_PER_TEXT * len(texts)
        codes = self._dictionary.encode(texts.rechunk(), _MAX_TEXTS) if is_short else None
        if codes is None:
            self._dictionary = self._results = None
            return self._function(texts)
        if self._results is None or len(self._results) < len(self._dictionary):
            new = pl.int_range(0 if self._results is None else len(self._results), len(self._dictionary), eager=True)
            results = self._function(pl.Series(self._dictionary.decode(new))).alias("")
            self._results = results if self._results is None else pl.concat([self._results, results], rechunk=True)
        return self._results[pl.Series(codes).cast(pl.UInt32, strict=False, wrap_numerical=True)]
