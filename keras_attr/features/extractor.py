"""Extracts a frozen backbone's features from images, as a scikit-learn transformer."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from keras_attr import presets
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.features import hardware
from keras_attr.features.encoder import Encoder
from keras_attr.names import content_digest
from keras_attr.preprocessing.sources import Images, content_of, listed, name_of

if TYPE_CHECKING:
    from keras_attr.backbones import Backbone


class Features(NamedTuple):
    """In float16: `summary` `[N, C]`, and `maps` `[N, H, W, C]` if they were asked for."""

    summary: np.ndarray
    maps: np.ndarray | None = None


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Encodes each image once. It shares its cache with every run on the same backbone.

        summaries = FeatureExtractor("dinov2-small").extract(paths).summary
        model = make_pipeline(FeatureExtractor(), LogisticRegression()).fit(paths, labels)

    Args:
        backbone: a name that `load_backbone` takes, or a `Backbone`, which must not change.
        image_size: the side in pixels, for a backbone given by name.
        engine: `"onnx"` runs DINOv2, SigLIP and timm's ResNet-18, 34 and 50 in int8 and without
            TensorFlow, and needs it once for other backbones. `"auto"` takes it on a CPU, for a
            pre-trained backbone given by name and without a `precision`, and otherwise
            `"tensorflow"`.
        precision: `"float32"`, `"bfloat16"` or `"auto"`, for a backbone given by name.
        xla: `"on"`, `"off"` or `"auto"`.
        cache_dir: by default `$KERAS_ATTR_CACHE`, or else the user cache.
        progress: show a bar on standard error, once a job has taken a few seconds.
    """

    def __init__(
        self,
        backbone: "str | Backbone" = presets.DEFAULT_BACKBONE,
        image_size: int = presets.DEFAULT_IMAGE_SIZE,
        *,
        engine: str = "auto",
        precision: str = "auto",
        xla: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        self.backbone = backbone
        # `clone` wants the very object that it passed, and not an equal one.
        actual_size = getattr(backbone, "image_size", image_size)
        self.image_size = image_size if image_size == actual_size else actual_size
        self.engine = engine
        self.precision = precision
        self.xla = xla
        self.cache_dir = cache_dir
        self.progress = progress

    @property
    def encoder(self) -> Encoder:
        """It is made at its first use, and again after a parameter has changed."""
        parameters = self.get_params(deep=False) | {"progress": None}
        if getattr(self, "_made_with", None) != parameters:
            self._encoder, self._made_with = self._new_encoder(), parameters
        return self._encoder

    def fit(self, images: Images | None = None, y: object = None) -> Self:
        """There is nothing to learn. It loads the backbone, which checks the parameters."""
        self.n_features_out_ = self.encoder.shapes["summary"][0]
        return self

    def transform(self, images: Images) -> np.ndarray:
        """The summaries, in float32 `[N, C]`."""
        return self.extract(images).summary.astype(np.float32)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        (count,) = self.encoder.shapes["summary"]
        return np.array([f"summary{number}" for number in range(count)], dtype=object)

    def extract(self, images: Images, *, maps: bool = False, cache: bool = True) -> Features:
        """Takes images as `ExportedModel` does. An unreadable one raises a `UsageError`."""
        given = listed(images)
        if not given:
            raise UsageError("At least one image is needed. Received none.")
        digests = np.array([content_digest(content_of(image)) for image in given])
        try:
            stored = self.encoder.encode(
                digests,
                lambda row: content_of(given[row]),
                maps=maps,
                cache=cache,
                progress=self.progress,
            )
            return Features(**stored.read(range(len(given))))
        except UnreadableImage as error:
            raise UnreadableImage(f"{name_of(given[error.row or 0])}: {error}") from error

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    def _new_encoder(self) -> Encoder:
        hardware.check_options(self.engine, self.precision, self.xla)
        options: dict[str, Any] = {"engine": self.engine, "xla": self.xla}
        options["cache_dir"] = self.cache_dir
        if isinstance(self.backbone, str | os.PathLike):
            name = os.fspath(self.backbone)
            return Encoder.named(name, self.image_size, precision=self.precision, **options)
        return Encoder.of(self.backbone, **options)
