"""Texts to vectors that can be compared with SigLIP's summary of an image."""

import functools
import logging
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr import parallel, presets
from keras_attr.errors import UsageError
from keras_attr.features.cache import FeatureCache, features_folder
from keras_attr.features.encoder import identity_of
from keras_attr.features.onnx_engine import GRAPH, OnnxEngine, cached_graph
from keras_attr.features.stored import store
from keras_attr.names import content_digest, name_key
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.rows import unit_rows
from keras_attr.siglip_sizes import TowerSizes
from keras_attr.words.prompts import Descriptions, prompts_of

_LOG = logging.getLogger(__name__)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextEncoder:
    """`name` is a SigLIP's, as `--backbone` takes it. Each text is encoded once."""

    def __init__(self, name: str, cache_dir: Path) -> None:
        source = presets.locate(name, with_weights=True)
        if not source.is_siglip:
            if not Path(source.location).exists():
                raise UsageError(f"The SigLIP that reads the words is not at {name}.")
            raise UsageError(f"{name} cannot read words: that needs a SigLIP, such as siglip-base.")
        self._folder, self._cache_dir = Path(source.location), cache_dir
        self._sizes = TowerSizes.read(self._folder, "text")
        self._key = content_digest(identity_of(source).encode())
        layout = {"vector": ((self._sizes.hidden_size,), "float32")}
        self._cache = FeatureCache(features_folder(cache_dir, "text", self._key), layout)

    def class_vectors(self, names: Sequence[str], descriptions: Descriptions) -> np.ndarray:
        """For each class, the mean of its prompts' vectors, at unit length."""
        return self._means(names, names, descriptions)

    def tag_directions(self, names: Sequence[str], descriptions: Descriptions) -> np.ndarray:
        """Returns each tag's text vector, less that of a photograph of anything."""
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
        vectors = self.encode([text for texts in prompts for text in texts])
        by_class = np.split(vectors, np.cumsum([len(texts) for texts in prompts])[:-1])
        return unit_rows(np.array([block.mean(axis=0) for block in by_class]))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Returns a unit vector for each text."""
        digests = [content_digest(text.encode(errors="replace")) for text in texts]
        if self._cache.lacks(digests).any():
            self._add(dict(zip(digests, texts, strict=True)))
        return unit_rows(self._cache.read(digests)["vector"])

    def _add(self, texts: dict[str, str]) -> None:
        new = np.array(list(texts))[self._cache.lacks(list(texts))]
        tower, tokens = self._tower, (np.array(self.tokens(texts[key]), np.int32) for key in new)
        vectors = parallel.in_order(lambda ids: tower(ids)["vector"], tokens, tower.workers)
        with progress_bar("read", len(new), "text", delay=SECONDS_UNSHOWN) as bar:
            store(self._cache, new, ({"vector": vector[None]} for vector in vectors), bar)

    def tokens(self, text: str) -> list[int]:
        """Tokenises as SigLIP was trained: in lower case, without punctuation, and padded."""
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
    def _tower(self) -> OnnxEngine:
        def write() -> bytes:
            from keras_attr.onnx_graphs.siglip import text_graph

            return text_graph(self._folder)

        graph = cached_graph(self._cache_dir, f"text {self._key}", write)
        return OnnxEngine(graph.path / GRAPH)
