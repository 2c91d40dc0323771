"""Turns pixels into a frozen backbone's features, through the cache."""

import functools
import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_attr import presets
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.features import hardware
from keras_attr.features.cache import (
    CachedFolder,
    FeatureCache,
    Layout,
    checksum,
    default_cache_dir,
    features_folder,
)
from keras_attr.features.onnx_engine import GRAPH, OnnxEngine, cached_graph, check_seal
from keras_attr.features.stored import MAPS_AND_SUMMARY, SUMMARY, Arrays, StoredFeatures
from keras_attr.heads.details import DETAILS, details_of
from keras_attr.names import content_digest
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import load_image

if TYPE_CHECKING:
    from keras_attr.backbones import Backbone
    from keras_attr.features.tensorflow_engine import TensorFlowEngine

_LOG = logging.getLogger(__name__)

Folder = str | os.PathLike[str] | None

_LARGEST_FLOAT16 = np.finfo(np.float16).max


class Encoder:
    """A frozen backbone on an engine. Make one with `named`, `of` or `stored`.

    Attributes:
        origin: where the weights came from: `hf://repository@commit`, a folder or `random`.
        fingerprint: stands for the weights, the size and the preprocessing.
        precision: `"int8"`, `"float32"` or `"bfloat16"`.
        shapes: of each feature of one image.
        tensorflow: the engine, if it is TensorFlow.
        pinned: for a commit on Hugging Face, the arguments of `named` that give it anywhere.
    """

    def __init__(
        self,
        network: "BuiltNetwork | NamedNetwork | Path",
        fingerprint: str,
        precision: str,
        origin: str | None,
        cache_dir: Folder,
        tensorflow: "TensorFlowEngine | None" = None,
    ) -> None:
        self._network, self.tensorflow = network, tensorflow
        self.fingerprint, self.precision, self.origin = fingerprint, precision, origin
        self.cache_dir = Path(cache_dir or default_cache_dir())
        is_ready = tensorflow and tensorflow.backbone.is_frozen_float32
        self._keras = tensorflow.backbone if tensorflow and is_ready else None
        self._engine = tensorflow or OnnxEngine(self.graph_file())
        self.image_size: int = self._engine.input_shape[0]
        self.shapes: dict[str, tuple[int, ...]] = self._engine.shapes
        # Engines cannot be pickled, so an encoder is pickled as the call that makes it.
        self._remake: Callable[[], Encoder]
        self.pinned: dict[str, Any] | None = None
        self._weights: CachedFolder | None = None

    @classmethod
    def named(
        cls,
        name: str,
        image_size: int = presets.DEFAULT_IMAGE_SIZE,
        *,
        two_stages: bool = False,
        engine: str = "auto",
        precision: str = "auto",
        xla: str = "auto",
        cache_dir: Folder = None,
    ) -> "Encoder":
        """Takes any name that `load_backbone` takes. `FeatureExtractor` explains the options."""
        hardware.check_options(engine, precision, xla)
        on_onnx = hardware.uses_onnx(engine, precision, is_pretrained=name != "convnet")
        engine = "onnx" if on_onnx else "tensorflow"
        source = presets.locate(name, with_weights=True)
        if name in ("convnet", "alexnet") or not Path(source.location).is_dir():
            # Only building it tells which weights it has.
            from keras_attr.backbones import load_backbone

            dtype = "float32" if on_onnx else hardware.dtype_policy(precision)
            backbone = load_backbone(name, image_size, two_stages=two_stages, dtype=dtype)
            backbone.trainable = False
            return cls.of(backbone, engine=engine, xla=xla, cache_dir=cache_dir)

        network, tensorflow = NamedNetwork(source, image_size, two_stages), None
        if on_onnx:
            precision = "int8" if network.has_int8 and precision != "float32" else "float32"
        else:
            tensorflow = _tensorflow_engine(network.frozen(hardware.dtype_policy(precision)), xla)
            precision = tensorflow.precision
        encoder = cls(network, network.fingerprint, precision, source.origin, cache_dir, tensorflow)
        arguments: dict[str, Any] = {"name": source.origin, "image_size": image_size}
        arguments |= {"two_stages": two_stages, "engine": engine, "precision": precision}
        if source.origin.startswith("hf://"):
            encoder.pinned = arguments
        encoder._remake = functools.partial(cls.named, **arguments, xla=xla, cache_dir=cache_dir)
        return encoder

    @classmethod
    def of(
        cls,
        backbone: "Backbone",
        *,
        engine: str = "auto",
        xla: str = "auto",
        cache_dir: Folder = None,
    ) -> "Encoder":
        """Wraps a backbone, which must not change afterwards. `auto` means TensorFlow."""
        hardware.check_options(engine, "auto", xla)
        on_onnx = hardware.uses_onnx(engine, "auto", is_pretrained=False)
        network = BuiltNetwork(backbone)
        tensorflow = None if on_onnx else _tensorflow_engine(backbone, xla)
        precision = tensorflow.precision if tensorflow else "float32"
        encoder = cls(
            network, network.fingerprint, precision, network.origin, cache_dir, tensorflow
        )
        encoder._remake = functools.partial(
            cls.of, backbone, engine=engine, xla=xla, cache_dir=cache_dir
        )
        return encoder

    @classmethod
    def stored(
        cls,
        graph_file: Path,
        fingerprint: str,
        precision: str,
        origin: str | None,
        cache_dir: Folder = None,
    ) -> "Encoder":
        """Runs a copy of another encoder's `graph_file()`, and shares its features."""
        arguments = (Path(graph_file).absolute(), fingerprint, precision, origin, cache_dir)
        encoder = cls(*arguments)
        encoder._remake = functools.partial(cls.stored, *arguments)
        return encoder

    @property
    def two_stages(self) -> bool:
        """Whether it was named with `two_stages`, and has stages."""
        return isinstance(self._network, NamedNetwork) and self._network.two_stages

    @property
    def takes_other_sizes(self) -> bool:
        """Whether `like` can open its weights again at another size."""
        if not isinstance(self._network, NamedNetwork):
            return False
        return not presets.locate(str(self.origin), with_weights=False).is_siglip

    def like(self, name: str, image_size: int | None = None) -> "Encoder":
        """Opens another backbone on this one's engine, by default at its size."""
        engine = "tensorflow" if self.tensorflow else "onnx"
        options: dict[str, Any] = {"engine": engine, "precision": self.precision}
        return Encoder.named(
            name, image_size or self.image_size, **options, cache_dir=self.cache_dir
        )

    def with_weights_in(self, folder: CachedFolder) -> "Encoder":
        """Opens the backbone in a folder of the cache, which stays for as long as it does."""
        encoder = self.like(str(folder.path))
        encoder._weights = folder
        return encoder

    def __reduce__(self) -> tuple[Any, ...]:
        return self._remake, ()

    def __call__(self, pixels: np.ndarray) -> Arrays:
        """One image's features in float32, with no batch axis. Any thread may call it."""
        if pixels.dtype != np.uint8 or pixels.shape != self._engine.input_shape:
            raise UsageError(
                f"The pixels must be uint8 {list(self._engine.input_shape)}. "
                f"Received: {pixels.dtype} {list(pixels.shape)}"
            )
        return self._engine(pixels)

    def encode(
        self,
        digests: np.ndarray,
        read: Callable[[int], bytes],
        *,
        maps: bool = False,
        details: bool = False,
        more: tuple[str, ...] = (),
        levels: Levels | None = None,
        cache: bool = True,
        progress: bool = True,
    ) -> StoredFeatures:
        """Encodes the images that the cache lacks. `read(row)` gives the file of `digests[row]`.

        `more` names other `shapes` to keep.
        """
        keep = (MAPS_AND_SUMMARY if maps else SUMMARY) + (DETAILS if details else ()) + more

        def pixels(row: int) -> np.ndarray:
            try:
                return load_image(read(row), self.image_size, levels)
            except UnreadableImage as error:
                error.row = row
                raise

        stream = functools.partial(self.stream, pixels)
        stored = self.cache(keep, levels) if cache else None
        return StoredFeatures(np.asarray(digests), stream, self._layout(keep), stored, progress)

    def stream(
        self, pixels: Callable[[int], np.ndarray], rows: Sequence[int], keep: tuple[str, ...]
    ) -> Iterator[Arrays]:
        """The features named in `keep`, in float16, a batch at a time and past the cache."""

        def kept(features: Arrays, images: np.ndarray) -> Arrays:
            if not set(keep) <= features.keys():
                features |= details_of(features, images.astype(np.float32))
            limits = -_LARGEST_FLOAT16, _LARGEST_FLOAT16
            return {name: features[name].clip(*limits).astype(np.float16) for name in keep}

        return self._engine.stream(pixels, rows, kept)

    def cache(self, keep: tuple[str, ...], levels: Levels | None = None) -> FeatureCache:
        """Opens the cache whose key holds everything that decides the features."""
        facts = (self.fingerprint, levels and tuple(map(float, levels)))
        key = content_digest(repr(facts).encode())[:24]
        # Whoever needs only the summaries later then finds them.
        subset = self.cache(SUMMARY, levels) if "summary" in keep and len(keep) > 1 else None
        folder = features_folder(self.cache_dir, key, self.precision, *keep)
        return FeatureCache(folder, self._layout(keep), subset)

    def graph_file(self) -> Path:
        """A checked ONNX file for one image: in int8 if this encoder is, and else in float32."""
        if isinstance(self._network, Path):
            check_seal(self._network)
            return self._network
        int8 = self.precision == "int8"
        write = functools.partial(self._network.graph, int8)
        # It is held, so that the size limit spares it.
        self._graph = cached_graph(self.cache_dir, f"{self.fingerprint} {int8}", write)
        return self._graph.path / GRAPH

    def keras_backbone(self) -> "Backbone":
        """Returns the backbone frozen and in float32. It imports TensorFlow."""
        if isinstance(self._network, Path):
            raise UsageError(f"{self._network} is a graph alone, and has no Keras backbone.")
        if self._keras is None:
            self._keras = self._network.frozen()
        return self._keras

    def _layout(self, keep: tuple[str, ...]) -> Layout:
        blank = {"maps": np.zeros((1, *self.shapes["maps"]), np.float32)}
        details = details_of(blank, np.zeros((1, *self._engine.input_shape), np.float32))
        shapes = self.shapes | {name: values.shape[1:] for name, values in details.items()}
        return {name: (shapes[name], "float16") for name in keep}


def _tensorflow_engine(backbone: "Backbone", xla: str) -> "TensorFlowEngine":
    from keras_attr.features.tensorflow_engine import TensorFlowEngine

    return TensorFlowEngine(backbone, xla)


class BuiltNetwork:
    has_int8 = False

    def __init__(self, backbone: "Backbone") -> None:
        self._backbone = backbone
        self.origin = backbone.origin
        self.fingerprint = backbone.fingerprint()

    def frozen(self) -> "Backbone":
        """Returns a frozen float32 backbone, which is a copy if the caller's is not one."""
        from keras_attr.backbones.copying import frozen_float32_copy

        if self._backbone.is_frozen_float32:
            return self._backbone
        return frozen_float32_copy(self._backbone)

    def graph(self, int8: bool) -> bytes:
        return _converted(self.frozen() if self._backbone.is_bfloat16 else self._backbone)


class NamedNetwork:
    """Weights on Hugging Face or in a folder, which are told apart without building them."""

    def __init__(self, source: presets.Source, image_size: int, two_stages: bool) -> None:
        self.origin, self._image_size = source.origin, image_size
        is_transformer = source.is_dinov2 or source.is_siglip
        self.has_int8 = is_transformer or source.is_resnet
        self.two_stages = two_stages and not is_transformer
        facts = (identity_of(source), int(image_size), self.two_stages)
        self.fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()

    def frozen(self, dtype: str = "float32") -> "Backbone":
        from keras_attr.backbones import load_backbone

        backbone = load_backbone(
            self.origin, self._image_size, two_stages=self.two_stages, dtype=dtype
        )
        backbone.trainable = False
        return backbone

    def graph(self, int8: bool) -> bytes:
        if not self.has_int8:
            return _converted(self.frozen())
        from keras_attr.onnx_graphs import dinov2, resnet, siglip

        source = presets.locate(self.origin, with_weights=True)
        if source.is_resnet:
            return resnet.image_graph(source, self._image_size, int8, self.two_stages)
        write = siglip.image_graph if source.is_siglip else dinov2.image_graph
        try:
            return write(source, self._image_size, int8)
        except KeyError as error:
            raise UsageError(f"The config.json of {self.origin} lacks {error}.") from error


def identity_of(source: presets.Source) -> str:
    """Identifies weights by their commit or, for a folder, by its files' checksums."""
    if source.origin.startswith("hf://"):
        return source.origin
    files = {file for name in presets.MODEL_FILES for file in Path(source.location).glob(name)}
    return repr(sorted((file.name, checksum(file)) for file in files))


def _converted(backbone: "Backbone") -> bytes:
    from keras_attr.onnx_graphs.from_keras import converted

    _LOG.info("Converting the backbone to ONNX. This is done once.")
    return converted(backbone)
