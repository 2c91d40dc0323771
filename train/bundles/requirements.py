"""Pins what `serve` needs on Linux to the releases that are installed here."""

import importlib.metadata

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# All that `serve` imports on the CPU engine. A test starts it with nothing else.
_NEEDED = (
    *("numpy", "onnxruntime", "pillow", "platformdirs", "safetensors", "threadpoolctl", "tqdm"),
    *("wrapt", "xxhash", "prometheus-client", "python-multipart", "starlette", "uvicorn"),
    *("imagecodecs", "joblib", "tifffile"),
)
_IF_INSTALLED = ("pillow-heif",)
_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "extra": ""}


def pinned_requirements() -> list[str]:
    environment = {name: str(value) for name, value in default_environment().items()} | _LINUX
    pins: dict[str, str] = {}
    waiting = [*_NEEDED, *filter(_is_installed, _IF_INSTALLED)]
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name in pins:
            continue
        installed = importlib.metadata.distribution(name)
        pins[name] = installed.version
        for needed in map(Requirement, installed.requires or ()):
            if not needed.marker or needed.marker.evaluate(environment):
                waiting.append(needed.name)
    return [f"{name}=={pins[name]}" for name in sorted(pins)]


def _is_installed(name: str) -> bool:
    return any(importlib.metadata.distributions(name=name))
