"""A folder from which Docker builds an image that runs `serve`, without TensorFlow."""

import importlib.metadata
import json
import shutil
import sys
from pathlib import Path

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import keras_attr
import train
from keras_attr.export.writing import write_copy
from keras_attr.store import versions
from keras_attr.store.version import Version

_PORT = 8501
_USER = "10001:10001"  # By number, so that Kubernetes can tell that it is not root.
_HEALTH = (
    "from http.client import HTTPConnection; "
    f"server = HTTPConnection('127.0.0.1', {_PORT}); server.request('GET', '/healthz'); "
    "raise SystemExit(server.getresponse().status != 200)"
)
_DOCKERFILE = """\
FROM python:{python}-slim
ENV PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 KERAS_ATTR_CACHE=/tmp/keras-attr
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir --only-binary :all: --no-deps -r requirements.txt
COPY --chown={user} . .
USER {user}
EXPOSE {port}
HEALTHCHECK CMD {health}
CMD {start}
"""

# All that `serve` imports on the CPU engine. A test starts it with nothing else.
_NEEDED = (
    *("numpy", "onnxruntime", "pillow", "platformdirs", "safetensors", "threadpoolctl", "tqdm"),
    *("wrapt", "xxhash", "prometheus-client", "python-multipart", "starlette", "uvicorn"),
    *("imagecodecs", "loky", "tifffile"),
)
_IF_INSTALLED = ("pillow-heif",)
_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "extra": ""}


def write_container(version: Version, name: str, folder: Path, cache_dir: Path) -> None:
    model = folder / "models" / name
    copy = write_copy(version, model, cache_dir, answers_only=True, with_saved_model=False)
    copy.rename(model / str(versions.number(version.path) or 1))
    (model / ".lock").unlink(missing_ok=True)
    # The code that wrote the model goes with it, since no registry has this package.
    for package in (keras_attr, train):
        _copy_package(Path(package.__path__[0]), folder / package.__name__)
    start = ["python", "-m", "train.serve", f"models/{name}", "--host", "0.0.0.0"]
    dockerfile = _DOCKERFILE.format(
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        user=_USER,
        port=_PORT,
        health=json.dumps(["python", "-c", _HEALTH]),
        start=json.dumps([*start, "--port", str(_PORT)]),
    )
    texts = {
        "Dockerfile": dockerfile,
        ".dockerignore": "**/__pycache__\n",
        "requirements.txt": "".join(f"{pin}\n" for pin in pinned_requirements()),
    }
    for file, text in texts.items():
        (folder / file).write_text(text, "ascii", newline="\n")


def _copy_package(source: Path, target: Path) -> None:
    """Copies only the code and pages, since a clone may hold the user's files too."""
    for file in [*source.rglob("*.py"), *source.glob("web/static/*.*")]:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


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
