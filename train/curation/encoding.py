"""Opens the backbone that `audit` and `label` look through."""

from pathlib import Path

from keras_attr.features.cache import default_cache_dir
from keras_attr.features.choice import may_have_gpu
from keras_attr.features.extractor import FeatureExtractor
from keras_attr.features.litert_engine import NamedBackbone
from keras_attr.presets import DEFAULT_BACKBONE
from train.commands import console

_IMAGE_SIZE = 224


def open_extractor(
    backbone: str | None, cache_dir: Path | None, progress: bool = True
) -> FeatureExtractor:
    """TensorFlow is imported only where it is needed, and then quietly."""
    name, cache = backbone or DEFAULT_BACKBONE, cache_dir or default_cache_dir()
    is_converted = NamedBackbone(name, _IMAGE_SIZE, False, cache).fingerprint()
    if may_have_gpu() or not is_converted:
        console.import_tensorflow()
    return FeatureExtractor(name, _IMAGE_SIZE, cache_dir=cache, progress=progress)
