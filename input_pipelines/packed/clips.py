"""Takes frames from video clips, with PyAV."""

import contextlib
import importlib.util
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from input_pipelines.packed.files import span_of
from keras_attr.errors import InputError, first_line

NEEDS_EXTRA = "video needs the `video` extra: pip install '.[video]'"
MAX_HOURS = 4
MAX_FRAMES = 1_000_000
MAX_PIXELS = 8192 * 4352
FRAMES_A_CLIP = 12

# Any other format might be a playlist in disguise, which names further files and addresses.
_FORMATS = "mov,matroska,avi"
_CANDIDATES = 36
_LONGEST_SIDE = 1024
_WORTH_SEEKING = 8  # Seconds.
_PREVIEW_SIZE = (16, 16)
_LEAST_CHANGE = 1.5  # Levels of 255, on average over a preview.


class Frame(NamedTuple):
    seconds: float
    jpeg: bytes

    @property
    def piece(self) -> str:
        return f"t={self.seconds:.2f}"


class Still(NamedTuple):
    """A frame that is upright, and no larger than a model needs."""

    seconds: float
    picture: Image.Image

    def as_frame(self) -> Frame:
        self.picture.save(buffer := io.BytesIO(), "JPEG", quality=92)
        return Frame(self.seconds, buffer.getvalue())


def can_read_clips() -> bool:
    return importlib.util.find_spec("av") is not None


def varied_frames(path: Path) -> list[Frame]:
    """Picks the frames that differ most from each other. A still scene gives one frame."""
    times = _times(path)
    shares = (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES
    wanted = np.unique(times[(shares * len(times)).astype(int)])
    candidates = map(Still.as_frame, _stills_at(path, wanted, times[0]))
    frames = list({frame.piece: frame for frame in candidates}.values())
    pictures = (Image.open(io.BytesIO(frame.jpeg)) for frame in frames)
    small = [picture.resize(_PREVIEW_SIZE, Image.Resampling.BOX) for picture in pictures]
    previews = np.array(small, float).reshape(len(frames), -1)
    # A fade, or a covered lens, is unlike all else and shows nothing.
    detail = np.array(small, float).std(axis=(1, 2)).mean(axis=1)
    distance = np.where(detail >= np.median(detail) / 4, np.inf, 0)
    chosen = [int(np.abs(previews - np.median(previews, axis=0)).mean(axis=1).argmin())]
    while len(chosen) < FRAMES_A_CLIP:
        distance = np.minimum(distance, np.abs(previews - previews[chosen[-1]]).mean(axis=1))
        if distance.max() < _LEAST_CHANGE:
            break
        chosen.append(int(distance.argmax()))
    return [frames[number] for number in sorted(chosen)]


def stills_every(path: Path, seconds: float) -> Iterator[Still]:
    """Yields frames that lie so far apart, or with 0 all frames."""
    times = _times(path)
    if not seconds:
        return _all_stills(path, times[0])
    steps = np.floor((times - times[0]) / seconds + 1e-6)
    return _stills_at(path, times[np.unique(steps, return_index=True)[1]], times[0])


def check_clip(path: Path) -> None:
    """Raises unless the clip can be opened."""
    with _opened(path):
        pass


def picture_of(frame: Any) -> Image.Image:
    """Converts one of PyAV's frames."""
    scale = min(_LONGEST_SIDE / max(frame.width, frame.height), 1)
    width, height = (max(round(scale * side), 1) for side in (frame.width, frame.height))
    pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
    picture = Image.fromarray(pixels)
    # A phone that is held upright records sideways, and notes the turn.
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _times(path: Path) -> np.ndarray:
    """Reads each frame's time in seconds, since a browser's recording states no length."""
    times = []
    with _opened(path) as (container, stream):
        for packet in container.demux(stream):
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and not packet.is_discard:
                times.append(float(stamp * stream.time_base))
            if len(times) > MAX_FRAMES or (times and times[-1] - times[0] > MAX_HOURS * 3600):
                raise InputError(
                    f"{path} is too long: a clip may have {MAX_HOURS} hours and {MAX_FRAMES:,} "
                    "frames. Cut it."
                )
    if not times:
        raise InputError(f"{path} has no frames.")
    return np.sort(times)


def _stills_at(path: Path, times: Sequence[float] | np.ndarray, start: float) -> Iterator[Still]:
    with _opened(path) as (container, stream):
        decoded, reached, found = container.decode(stream), start - 1e-3, 0
        for time in times:
            if time <= reached:
                continue
            if time - reached > _WORTH_SEEKING:
                container.seek(int(time / stream.time_base), stream=stream)
                decoded = container.decode(stream)
            frame = next((frame for frame in decoded if (frame.time or 0) >= time - 1e-6), None)
            if frame is None:
                break
            reached, found = frame.time or 0, found + 1
            yield Still(max(reached - start, 0), picture_of(frame))
        if not found:
            raise InputError(f"{path} has no frames.")


def _all_stills(path: Path, start: float) -> Iterator[Still]:
    with _opened(path) as (container, stream):
        for frame in container.decode(stream):
            yield Still(max((frame.time or 0) - start, 0), picture_of(frame))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    if not can_read_clips():
        raise InputError(f"{path}: {NEEDS_EXTRA}")
    import av

    options = {"format_whitelist": _FORMATS, "max_pixels": str(MAX_PIXELS)}
    limit, fault = f"a frame may have {MAX_PIXELS:,} pixels", "is not a readable clip"
    try:
        with av.open(span_of(path).open(), "r", options=options) as clip:
            stream: Any = clip.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{path} holds no video that can be decoded.")
            if stream.width * stream.height > MAX_PIXELS:
                raise InputError(f"{path} is too large: {limit}.")
            if not stream.width:  # A decoder that refuses a frame forgets its size.
                fault = f"is too large ({limit}), or damaged"
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            yield clip, stream
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path} {fault}: {first_line(error)}") from error
