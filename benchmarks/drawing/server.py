"""The workbench as a user starts it, on copies of some images without their labels."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import requests


class Server(NamedTuple):
    address: str
    task: str

    def ask(self, path: str, **fields: Any) -> Any:
        reply = requests.post(f"{self.address}/draw/{path}", json=fields | {"task": self.task})
        reply.raise_for_status()
        return reply.json()

    def next_image(self) -> dict[str, Any]:
        return self.ask("open", image=self.ask("next")["image"])

    def propose(self, opened: dict[str, Any], marks: dict[str, Any]) -> Any:
        return self.ask("propose", image=opened["image"], digest=opened["digest"], marks=marks)

    def save(self, opened: dict[str, Any], marks: dict[str, Any]) -> None:
        self.ask("save", image=opened["image"], digest=opened["digest"], marks=marks, revision="1")


@contextlib.contextmanager
def started(paths: Sequence[Path], task: str) -> Iterator[Server]:
    """An image is named for its place in `paths`."""
    with tempfile.TemporaryDirectory() as folder:
        for row, path in enumerate(paths):
            shutil.copy(path, Path(folder, f"{row}{path.suffix}"))
        command = [sys.executable, "-m", "train.label", folder, "--task", task, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                server = Server(process.stdout.readline().split()[1].rstrip("/"), task)
                while server.ask("status")["encoded"] < len(paths):
                    time.sleep(0.2)
                yield server
            finally:
                process.kill()
