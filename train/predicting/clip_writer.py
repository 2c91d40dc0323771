"""Writes pictures as an MP4 clip, with PyAV."""

import contextlib
import fractions
import itertools
from pathlib import Path
from typing import Any

from PIL import Image

_MILLISECOND = fractions.Fraction(1, 1000)
# In fragments of a second, a clip still plays after a kill, and its index takes no memory.
_OPTIONS = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}


class ClipWriter:
    """`place` lacks the suffix. The name is numbered if another file has it."""

    def __init__(self, place: Path) -> None:
        import av

        place.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            self.path = Path(f"{place}.mp4" if number == 1 else f"{place}-{number}.mp4")
            with contextlib.suppress(FileExistsError):
                self.path.touch(exist_ok=False)
                break

        self._file = av.open(str(self.path.absolute()), "w", "mp4", container_options=_OPTIONS)
        self._stream: Any = None
        self._last_time = -1

    def add(self, seconds: float, picture: Image.Image) -> None:
        import av

        self._stream = self._stream or self._new_stream(picture)
        frame = av.VideoFrame.from_image(picture)
        self._last_time = max(round(seconds / _MILLISECOND), self._last_time + 1)
        frame.pts, frame.time_base = self._last_time, _MILLISECOND
        self._file.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file:
            if self._stream:
                self._file.mux(self._stream.encode())

    def _new_stream(self, picture: Image.Image) -> Any:
        import av

        if "libx264" in av.codecs_available:
            options = {"preset": "veryfast", "tune": "zerolatency"}
            stream: Any = self._file.add_stream("libx264", 30, options)
        else:
            stream = self._file.add_stream("mpeg4", 30, bit_rate=4_000_000)
        # Players need even sides.
        stream.width, stream.height = (side + side % 2 for side in picture.size)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _MILLISECOND
        return stream
