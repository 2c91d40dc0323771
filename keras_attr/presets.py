"""Where a backbone's weights come from."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from keras_attr.errors import UsageError, first_line

PRESETS = {
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.tv_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "siglip-base": "google/siglip-base-patch16-224",
}
DEFAULT_BACKBONE = "dinov2-small"
READER = "siglip-base"  # It reads words.
BUILT_IN = (*PRESETS, "convnet", "alexnet")
CHOICES = f"Backbones: {', '.join(BUILT_IN)}, owner/name on Hugging Face, or a KerasHub preset."

_MODEL_FILES = ["*.json", "*.safetensors", "*.weights.h5", "spiece.model"]
_WEIGHT_FILES = ("model.safetensors", "model.weights.h5")


class Preset(NamedTuple):
    location: str  # What KerasHub's `from_preset` takes.
    origin: str  # What a run records: for Hugging Face, the repository and its commit.

    @property
    def is_siglip(self) -> bool:
        """In Hugging Face's layout, which KerasHub cannot read."""
        config = Path(self.location, "config.json")
        return config.is_file() and json.loads(config.read_bytes()).get("model_type") == "siglip"


def locate(name: str, with_weights: bool) -> Preset:
    """Built-in names win over folders, and folders over Hugging Face's `owner/name`."""
    if name in PRESETS:
        repository = PRESETS[name]
    elif name.startswith("hf://") or (
        re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).exists()
    ):
        repository = name.removeprefix("hf://")
    else:
        return Preset(name, name)
    folder = _snapshot(repository, with_weights)
    return Preset(str(folder), f"hf://{repository}@{folder.name}")


def _snapshot(repository: str, with_weights: bool) -> Path:
    import huggingface_hub
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

    patterns = _MODEL_FILES if with_weights else ["config.json"]
    try:
        # The cache comes first: without a network, asking the hub would wait for its time-outs.
        config = huggingface_hub.try_to_load_from_cache(repository, "config.json")
        if isinstance(config, str):
            folder = Path(config).parent
            if not with_weights or any((folder / name).exists() for name in _WEIGHT_FILES):
                return folder
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=patterns))
    except (HfHubHTTPError, HFValidationError) as error:
        raise UsageError(
            f"Cannot get {repository!r} from Hugging Face: {first_line(error)}\n{CHOICES}"
        ) from error
    except LocalEntryNotFoundError as error:
        raise UsageError(
            f"The weights of {repository} are not on this machine, and Hugging Face cannot be "
            f"reached ({first_line(error.__cause__ or error)}). Run once with a network, or give "
            "a folder that holds them as the backbone."
        ) from error
