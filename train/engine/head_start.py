"""Encodes a folder with LiteRT on the spare cores, while TensorFlow is being imported."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from input_pipelines.image_set import ImageSet
from keras_attr import presets
from keras_attr.errors import UsageError
from keras_attr.features.choice import may_have_gpu
from keras_attr.features.filling import first_of_each, store
from keras_attr.features.litert_engine import LiteRtEngine, NamedBackbone
from keras_attr.preprocessing.files import load_image
from keras_attr.progress import progress_bar
from train.recipes.fields import Recipe

# More would need the check for free disk that the run itself makes.
_MOST_IMAGES = 500


def named_backbone(recipe: Recipe, cache_dir: Path) -> NamedBackbone | None:
    if recipe.backbone not in presets.PRESETS or recipe.weights != "pretrained":
        return None
    return NamedBackbone(recipe.backbone, recipe.image_size, recipe.two_stages, cache_dir)


class HeadStart:
    """Only fills the cache, so a run is the same with it, without it, or if it fails."""

    def __init__(self) -> None:
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def begin(self, recipe: Recipe, images: ImageSet, cache_dir: Path) -> None:
        if may_have_gpu() or not (recipe.cache_features and recipe.uses_litert()):
            return
        named = named_backbone(recipe, cache_dir)
        engine = named.ready_engine() if named else None
        if engine and engine.workers > 1:
            engine.workers -= 1
            self._thread = threading.Thread(
                target=self._fill, args=(engine, recipe, images, cache_dir)
            )
            self._thread.start()

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def end(self) -> None:
        """Stores what is done, and leaves the rest to the run."""
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _fill(
        self, engine: LiteRtEngine, recipe: Recipe, images: ImageSet, cache_dir: Path
    ) -> None:
        cache, rows = engine.cache(cache_dir, recipe.frozen_features), first_of_each(images.digests)
        rows = rows[cache.lacks(images.digests[rows])][:_MOST_IMAGES]

        def until_stopped() -> Iterator[int]:
            return (row for row in rows.tolist() if not self._stop.is_set())

        stream = engine.stream(
            lambda row: load_image(images.read(row), recipe.image_size),
            until_stopped(),
            recipe.frozen_features,
        )
        # The run meets the same fault, and reports it.
        with contextlib.suppress(OSError, UsageError):
            store(cache, images.digests[rows], stream, progress_bar("", 0, "", shown=False))
