"""TensorBoard's event files, written without TensorFlow."""

import io
import os
import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

_PROJECTOR = 'embeddings { tensor_name: "codes" tensor_path: "%s" metadata_path: "%s" }\n'


class Board:
    """Writes one TensorBoard run a stage. Only the chief has a folder; others write nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._name = f"events.out.tfevents.{time.time():.0f}.{os.getpid()}"

    def scalars(self, stage: str, values: Mapping[str, float], step: int) -> None:
        summaries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(stage, Summary(value=summaries), step)

    def image(self, stage: str, name: str, pixels: np.ndarray, step: int = 0) -> None:
        png = io.BytesIO()
        (height, width, _) = pixels.shape
        Image.fromarray(pixels).save(png, "PNG", compress_level=1)
        image = Summary.Image(height=height, width=width, encoded_image_string=png.getvalue())
        self._write(stage, Summary(value=[Summary.Value(tag=name, image=image)]), step)

    def trial(self, stage: str, settings: Mapping[str, Any], scores: Mapping[str, float]) -> None:
        """One row of the HParams table."""
        plain = {k: v if isinstance(v, bool | int | float) else str(v) for k, v in settings.items()}
        self._write(stage, hparams_pb(plain, trial_id=ascii(f"{self.folder}/{stage}")), 0)
        self.scalars(stage, scores, 0)

    def embeddings(self, codes: np.ndarray, columns: Mapping[str, Sequence[str]]) -> None:
        if self.folder is None:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        names = ("codes.tsv", "codes_metadata.tsv")
        rows = [columns, *zip(*columns.values(), strict=True)]
        np.savetxt(self.folder / names[0], codes, "%.4f", "\t")
        text = "\n".join("\t".join(" ".join(cell.split()) for cell in row) for row in rows)
        (self.folder / names[1]).write_text(text, "utf-8")
        (self.folder / "projector_config.pbtxt").write_text(_PROJECTOR % names)

    def _write(self, stage: str, summary: Summary, step: int) -> None:
        if self.folder is None:
            return
        (self.folder / stage).mkdir(parents=True, exist_ok=True)
        with open(self.folder / stage / self._name, "ab") as file:
            if not file.tell():
                file.write(_record(Event(wall_time=time.time(), file_version="brain.Event:2")))
            file.write(_record(Event(wall_time=time.time(), step=step, summary=summary)))


def _record(event: Event) -> bytes:
    """As in a TFRecord file: the length and then the content, each with its masked checksum."""
    content = event.SerializeToString()
    record = b""
    for piece in (struct.pack("<Q", len(content)), content):
        crc = google_crc32c.value(piece)
        record += piece + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
    return record
