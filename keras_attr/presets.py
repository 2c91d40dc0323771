"""Where a backbone's weights come from."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from keras_attr.errors import NoNetwork, UsageError, first_line
from keras_attr.hub_pieces import HubPieces

# The mean and deviation of red, green and blue, for pixels in 0–255.
PIXEL_NORMS = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "signed": ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
}
DEFAULT_IMAGE_SIZE = 224


class Preset(NamedTuple):
    repository: str
    revision: str  # A commit, so that a new upload cannot change anybody's results.
    image_size: int = DEFAULT_IMAGE_SIZE
    pixel_norm: str = "imagenet"
    in_pieces: bool = False  # Its image tower is downloaded by itself.


# The fewest images that TensorFlow is given at once. On some CPUs, oneDNN's convolution of one
# image takes hundreds of times as long as that of two.
SMALLEST_BATCH = 2

PRESETS = {
    "dinov2-small": Preset("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2-base": Preset("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
    "resnet18": Preset("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet34": Preset("timm/resnet34.tv_in1k", "1b7b21cca82ff974d341713f777bf740c2db38c4"),
    "resnet50": Preset("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "siglip-base": Preset(
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        pixel_norm="signed",
    ),
    "siglip2-base": Preset(
        "google/siglip2-base-patch16-224",
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        pixel_norm="signed",
        in_pieces=True,
    ),
}
# The blocks in each stage of timm's architectures.
RESNET_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3)}
DEFAULT_BACKBONE = "dinov2-small"
READER = "siglip2-base"  # It reads words.
MOBILENET = "hf://timm/mobilenetv3_small_100.lamb_in1k@76b303ec28c466e9df37f4745dfb7aef20ab87ae"
BUILT_IN = (*PRESETS, "convnet", "alexnet")
CHOICES = f"Backbones: {', '.join(BUILT_IN)}, owner/name on Hugging Face, or a KerasHub preset."

MODEL_FILES = ["*.json", "*.safetensors", "*.weights.h5", "spiece.model", "tokenizer.model"]
_WEIGHT_FILES = ("model.safetensors", "model.weights.h5")


def earlier_layers(count: int) -> dict[str, int]:
    """Returns the transformer's layers that texture and layout read, counted from 1."""
    return {"middle_maps": max(count // 2, 1), "late_maps": max(3 * count // 4, 1)}


class Source(NamedTuple):
    location: str  # What KerasHub's `from_preset` takes.
    origin: str  # What a run records: for Hugging Face, the repository and its commit.
    pixel_norm: str | None = None  # A preset's. Otherwise the network's family decides.
    pieces: HubPieces | None = None  # The rest of the weights, if `location` has only some.

    @property
    def config(self) -> dict[str, Any]:
        path = Path(self.location, "config.json")
        try:
            return json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError as error:
            raise UsageError(f"{path} is not JSON: {first_line(error)}") from error

    @property
    def is_siglip(self) -> bool:
        """Whether it is a SigLIP in Hugging Face's layout, which KerasHub cannot read."""
        return self.config.get("model_type") == "siglip"

    @property
    def is_dinov2(self) -> bool:
        """Whether it is a DINOv2 in Hugging Face's layout, other than the giant."""
        has_type = self.config.get("model_type") in ("dinov2", "dinov2_with_registers")
        return has_type and not self.config.get("use_swiglu_ffn")

    @property
    def is_resnet(self) -> bool:
        """Whether it is a ResNet-18, 34 or 50 in timm's layout, with no changes to its shape."""
        config = self.config
        return config.get("architecture") in RESNET_BLOCKS and not config.get("model_args")


def locate(name: str, with_weights: bool) -> Source:
    """Built-in names win over folders, and folders over Hugging Face's `owner/name[@revision]`."""
    if name in PRESETS:
        name = f"hf://{PRESETS[name].repository}"
    is_short_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?", name) and not Path(name).exists()
    if not (name.startswith("hf://") or is_short_name):
        return Source(name, name)
    repository, _, revision = name.removeprefix("hf://").partition("@")
    preset = next((known for known in PRESETS.values() if known.repository == repository), None)
    revision = revision or (preset.revision if preset else "main")
    folder = _downloaded(repository, revision)
    has_weights = any((folder / file).exists() for file in _WEIGHT_FILES)
    if preset and preset.in_pieces and revision == preset.revision and not has_weights:
        assets = os.environ.get("HF_ASSETS_CACHE", _hub_home() / "assets")
        pieces = HubPieces(repository, revision, Path(assets, "keras-attr", repository, revision))
        if with_weights:
            folder = pieces.tensors("images", lambda name: name.startswith("vision_model."))
        else:
            folder = pieces.file("config.json").parent
        return Source(str(folder), f"hf://{repository}@{revision}", preset.pixel_norm, pieces)
    if not (folder / "config.json").exists() or (with_weights and not has_weights):
        folder = _download(repository, revision, MODEL_FILES if with_weights else ["config.json"])
    origin = f"hf://{repository}@{folder.name}"
    return Source(str(folder), origin, preset.pixel_norm if preset else None)


def _hub_home() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return Path(os.environ.get("HF_HOME", Path(user_cache, "huggingface"))).expanduser()


def _downloaded(repository: str, revision: str) -> Path:
    """Finds the folder in Hugging Face's cache without their client, which is slow."""
    home = _hub_home()
    hub = os.environ.get("HF_HUB_CACHE", os.environ.get("HUGGINGFACE_HUB_CACHE", Path(home, "hub")))
    repository_dir = Path(hub).expanduser() / f"models--{repository.replace('/', '--')}"
    branch = repository_dir / "refs" / revision
    commit = branch.read_text("ascii").strip() if branch.is_file() else revision
    return repository_dir / "snapshots" / commit


def _download(repository: str, revision: str, patterns: list[str]) -> Path:
    import huggingface_hub
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

    try:
        return Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision, allow_patterns=patterns
            )
        )
    except (HfHubHTTPError, HFValidationError) as error:
        raise UsageError(
            f"Cannot get {repository!r} from Hugging Face: {first_line(error)}\n{CHOICES}"
        ) from error
    except LocalEntryNotFoundError as error:
        raise NoNetwork(
            f"The weights of {repository} are not on this machine, and Hugging Face cannot be "
            f"reached ({first_line(error.__cause__ or error)}). Run once with a network, or give "
            "a folder that holds them as the backbone."
        ) from error
