"""Opens the backbone that `audit` and `label` look through."""

from pathlib import Path

from keras_attr.features.cache import default_cache_dir
from keras_attr.features.choice import uses_litert
from keras_attr.features.extractor import FeatureExtractor
from keras_attr.features.litert_engine import NamedBackbone
from keras_attr.presets import DEFAULT_BACKBONE
from train.commands import console

_IMAGE_SIZE = 224


def open_extractor(
    backbone: str | None, cache_dir: Path | None, progress: bool = True
) -> FeatureExtractor:
    """TensorFlow is imported only if there is no converted backbone, and then quietly."""
    name, cache = backbone or DEFAULT_BACKBONE, cache_dir or default_cache_dir()
    is_converted = NamedBackbone(name, _IMAGE_SIZE, False, cache).fingerprint()
    if not (is_converted and uses_litert("auto", "auto", is_pretrained=True)):
        console.import_tensorflow()
    return FeatureExtractor(name, _IMAGE_SIZE, cache_dir=cache, progress=progress)
