"""Texts to vectors that can be compared with SigLIP's summary of an image."""

import functools
import logging
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr import presets
from keras_attr.errors import UsageError
from keras_attr.features.cache import FeatureCache, features_folder
from keras_attr.names import content_digest, name_key
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.rows import unit_rows
from keras_attr.siglip_sizes import TowerSizes
from keras_attr.words.prompts import Descriptions, prompts_of

_LOG = logging.getLogger(__name__)
_BATCH_SIZE = 8
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextEncoder:
    """`name` is a SigLIP's, as `--backbone` takes it. Each text is encoded once."""

    def __init__(self, name: str, cache_dir: Path) -> None:
        preset = presets.locate(name, with_weights=True)
        if not preset.is_siglip:
            raise UsageError(f"{name} cannot read words: that needs a SigLIP, such as siglip-base.")
        self._folder, self._sizes = (
            Path(preset.location),
            TowerSizes.read(Path(preset.location), "text"),
        )
        # A folder's weights can change under its name.
        weights = (self._folder / "model.safetensors").stat()
        key = content_digest(repr((preset.origin, weights.st_size, weights.st_mtime_ns)).encode())
        layout = {"vector": ((self._sizes.hidden_size,), "float32")}
        self._cache = FeatureCache(features_folder(cache_dir, "text", key), layout)

    def class_vectors(self, names: Sequence[str], descriptions: Descriptions) -> np.ndarray:
        """For each class, the mean of its prompts' vectors, at unit length."""
        return self._means(names, names, descriptions)

    def tag_directions(self, names: Sequence[str], descriptions: Descriptions) -> np.ndarray:
        """What each tag's words say, beyond that there is a photograph of something."""
        # A table's column "colour" gives the tag "colour: red", and the value alone reads better.
        values = [name.partition(": ")[2] or name for name in names]
        return self._means(names, values, descriptions) - self.class_vectors(["thing"], {})

    def _means(
        self, names: Sequence[str], read_as: Sequence[str], descriptions: Descriptions
    ) -> np.ndarray:
        described = {name_key(name): texts for name, texts in descriptions.items()}
        prompts = [
            prompts_of(words, described.get(name_key(name), ()))
            for name, words in zip(names, read_as, strict=True)
        ]
        vectors = self.encode([text for own in prompts for text in own])
        by_class = np.split(vectors, np.cumsum([len(own) for own in prompts])[:-1])
        return unit_rows(np.array([own.mean(axis=0) for own in by_class]))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors."""
        digests = [content_digest(text.encode(errors="replace")) for text in texts]
        new = list(
            {d: t for d, t in zip(digests, texts, strict=True) if self._cache.lacks([d])[0]}.items()
        )
        with progress_bar("read", len(new), "text", delay=SECONDS_UNSHOWN) as bar:
            for start in range(0, len(new), _BATCH_SIZE):
                keys, batch = zip(*new[start : start + _BATCH_SIZE], strict=True)
                tokens = np.array([self.tokens(text) for text in batch], np.int32)
                self._cache.add(keys, {"vector": np.asarray(self._tower({"token_ids": tokens}))})
                bar.update(len(batch))
        return unit_rows(self._cache.read(digests)["vector"])

    def tokens(self, text: str) -> list[int]:
        """As SigLIP was trained: lower case, no punctuation, and padded with its end mark."""
        plain = " ".join(text.lower().translate(_NO_PUNCTUATION).split())
        pieces, length = self._tokenizer.encode(plain), self._sizes.max_position_embeddings
        if self._tokenizer.unk_id() in pieces:
            _LOG.warning("SigLIP reads English, and does not know some letters of %r.", text)
        if len(pieces) >= length:
            _LOG.warning(
                "Only the first %d word pieces of %r are read.", length - 1, text[:40] + "…"
            )
        return (pieces[: length - 1] + [self._tokenizer.eos_id()] * length)[:length]

    @functools.cached_property
    def _tokenizer(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_file=str(self._folder / "spiece.model"))

    @functools.cached_property
    def _tower(self) -> Any:
        from keras_attr.backbones.siglip_towers import text_tower

        return text_tower(self._folder)
