"""Texts to vectors that can be compared with SigLIP's summary of an image."""

import contextlib
import functools
import logging
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from keras_attr import parallel, presets
from keras_attr.errors import NoNetwork, UsageError
from keras_attr.features.cache import FeatureCache, features_folder
from keras_attr.features.encoder import identity_of
from keras_attr.features.onnx_engine import GRAPH, OnnxEngine, cached_graph
from keras_attr.features.stored import store
from keras_attr.heads.embedding import READING_LENGTH
from keras_attr.heads.text_fusion import TextFusion
from keras_attr.hub_pieces import WEIGHTS
from keras_attr.names import content_digest, name_key
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.rows import unit_rows
from keras_attr.siglip_sizes import TowerSizes
from keras_attr.words.prompts import Descriptions, prompts_of

_LOG = logging.getLogger(__name__)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_FIRST_TOKENIZER, _SECOND_TOKENIZER = "spiece.model", "tokenizer.model"
_VOCABULARY = "text_model.embeddings.token_embedding.weight"


@contextlib.contextmanager
def going_on_offline(needs_words: bool = False) -> Iterator[None]:
    """Leaves the block if SigLIP cannot be downloaded, where examples are enough without words."""
    try:
        yield
    except NoNetwork as error:
        if needs_words:
            raise
        _LOG.info("The names are not read: %s", error)


class TextEncoder:
    """`name` is a SigLIP's, as `--backbone` takes it. Each text is encoded once."""

    def __init__(self, name: str, cache_dir: Path) -> None:
        source = presets.locate(name, with_weights=False)
        if not source.is_siglip:
            if not Path(source.location).exists():
                raise UsageError(f"The SigLIP that reads the words is not at {name}.")
            raise UsageError(
                f"{name} cannot read words: that needs a SigLIP, such as siglip2-base."
            )
        self._name, self._pieces, self._cache_dir = name, source.pieces, cache_dir
        self._sizes = TowerSizes.read(Path(source.location), "text")
        self._key = content_digest(identity_of(source).encode())
        layout = {"vector": ((self._sizes.hidden_size,), "float32")}
        self._cache = FeatureCache(features_folder(cache_dir, "text", self._key), layout)

    def fusion(self, is_second: bool) -> TextFusion:
        """How a model meets these texts. `is_second` if the SigLIP is not its only backbone."""
        is_folder = self._name not in presets.PRESETS and Path(self._name).exists()
        name = str(Path(self._name).resolve()) if is_folder else self._name
        share = READING_LENGTH / np.hypot(1, READING_LENGTH) if is_second else 1.0
        return TextFusion(name, self._sizes.hidden_size, reading_share=float(share))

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
        tower, inputs = self._tower, (self._embeddings(texts[key]) for key in new)
        vectors = parallel.in_order(lambda tokens: tower(tokens)["vector"], inputs, tower.workers)
        with progress_bar("read", len(new), "text", delay=SECONDS_UNSHOWN) as bar:
            store(self._cache, new, ({"vector": vector[None]} for vector in vectors), bar)

    def tokens(self, text: str) -> list[int]:
        """Tokenises as the model was trained: in lower case, and padded.

        The first SigLIP also drops punctuation, and pads with the token that ends a text.
        """
        tokenizer, length = self._tokenizer, self._sizes.max_position_embeddings
        is_first = self._tokenizer_file.name == _FIRST_TOKENIZER
        plain = text.lower().translate(_NO_PUNCTUATION if is_first else {})
        pieces = tokenizer.encode(" ".join(plain.split()))
        if tokenizer.unk_id() in pieces:
            _LOG.warning("SigLIP reads English, and does not know some letters of %r.", text)
        if len(pieces) >= length:
            _LOG.warning(
                "Only the first %d word pieces of %r are read.", length - 1, text[:40] + "…"
            )
        padding = tokenizer.eos_id() if is_first else tokenizer.pad_id()
        return [*pieces[: length - 1], tokenizer.eos_id(), *[padding] * length][:length]

    def _embeddings(self, text: str) -> np.ndarray:
        tokens = self.tokens(text)
        if self._pieces:
            return self._pieces.rows(_VOCABULARY, tokens)
        with safetensors.safe_open(self._folder / WEIGHTS, "np") as file:
            table = file.get_slice(_VOCABULARY)
            return np.concatenate([table[token : token + 1] for token in tokens], dtype=np.float32)

    @functools.cached_property
    def _folder(self) -> Path:
        if self._pieces:
            return self._pieces.tensors(
                "text", lambda name: name.startswith("text_model.") and name != _VOCABULARY
            )
        return Path(presets.locate(self._name, with_weights=True).location)

    @functools.cached_property
    def _tokenizer_file(self) -> Path:
        if self._pieces:
            return self._pieces.file(_SECOND_TOKENIZER)
        first = self._folder / _FIRST_TOKENIZER
        return first if first.exists() else self._folder / _SECOND_TOKENIZER

    @functools.cached_property
    def _tokenizer(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_file=str(self._tokenizer_file))

    @functools.cached_property
    def _tower(self) -> OnnxEngine:
        def write() -> bytes:
            from keras_attr.onnx_graphs.siglip import text_graph

            return text_graph(self._folder)

        graph = cached_graph(self._cache_dir, f"text from embeddings {self._key}", write)
        return OnnxEngine(graph.path / GRAPH)
