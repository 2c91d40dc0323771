"""TensorBoard summaries."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorboard.plugins import projector
from tensorboard.plugins.hparams import api as hparams


class Board:
    """Writes one TensorBoard run a stage. Only the chief has a folder; others write nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._writers: dict[str, Any] = {}

    def scalars(self, stage: str, values: Mapping[str, float], step: int) -> None:
        with self._writing(stage):
            for name, value in values.items():
                tf.summary.scalar(name, value, step)

    def image(self, stage: str, name: str, pixels: np.ndarray, step: int = 0) -> None:
        with self._writing(stage):
            tf.summary.image(name, pixels[None], step)

    def trial(self, stage: str, settings: Mapping[str, Any], scores: Mapping[str, float]) -> None:
        """One row of the HParams table."""
        plain = {k: v if isinstance(v, bool | int | float) else str(v) for k, v in settings.items()}
        with self._writing(stage):
            hparams.hparams(plain, trial_id=f"{self.folder}/{stage}")
        self.scalars(stage, scores, 0)
        self._writers.pop(stage).close()

    def embeddings(self, codes: np.ndarray, columns: Mapping[str, Sequence[str]]) -> None:
        if self.folder is None:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        np.savetxt(self.folder / "codes.tsv", codes, "%.4f", "\t")
        rows = [columns, *zip(*columns.values(), strict=True)]
        text = "\n".join("\t".join(" ".join(cell.split()) for cell in row) for row in rows)
        (self.folder / "codes_metadata.tsv").write_text(text, "utf-8")
        config = projector.ProjectorConfig()
        config.embeddings.add(
            tensor_name="codes", tensor_path="codes.tsv", metadata_path="codes_metadata.tsv"
        )
        projector.visualize_embeddings(str(self.folder), config)

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    @contextlib.contextmanager
    def _writing(self, stage: str) -> Iterator[None]:
        if stage not in self._writers:
            self._writers[stage] = (
                tf.summary.create_file_writer(str(self.folder / stage), flush_millis=5000)
                if self.folder
                else tf.summary.create_noop_writer()
            )
        with self._writers[stage].as_default():
            yield
