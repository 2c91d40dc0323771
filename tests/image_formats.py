"""Writes the image files that Pillow cannot, byte by byte."""

import struct
import zlib

import numpy as np


def exif(orientation, order="<", kind=3, before=()):
    """`before` holds entries of tag, type, count and four bytes of value."""
    value = struct.pack(order + ("H2x" if kind == 3 else "I"), orientation)
    entries = [*before, (0x0112, kind, 1, value)]
    return (
        (b"II" if order == "<" else b"MM")
        + struct.pack(f"{order}HIH", 42, 8, len(entries))
        + b"".join(struct.pack(f"{order}HHI4s", *entry) for entry in entries)
        + bytes(4)
    )


def with_segment(jpeg, content, marker=0xE1):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content + jpeg[2:]


def chunk(name, content):
    named = name + content
    return struct.pack(">I", len(content)) + named + struct.pack(">I", zlib.crc32(named))


def with_chunk(png, name, content, at=33):
    """33 is just after the header, and -12 just before the end."""
    return png[:at] + chunk(name, content) + png[at:]


def deep_png(samples):
    height, width, channels = samples.shape
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(rows), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*one) for one in chunks.items())


def deep_tiff(rgb, order="<", deflated=False):
    strip = rgb.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if deflated else strip
    tags = {256: rgb.shape[1], 257: len(rgb), 258: 16, 259: 8 if deflated else 1, 262: 2}
    tags |= {273: 8, 277: 3, 278: len(rgb), 279: len(strip)}
    return (
        (b"II" if order == "<" else b"MM")
        + struct.pack(f"{order}HI", 42, 8 + len(strip))
        + strip
        + struct.pack(f"{order}H", len(tags))
        + b"".join(struct.pack(f"{order}HHII", tag, 4, 1, value) for tag, value in tags.items())
        + bytes(4)
    )


def bmp_32(pixels, masks=None):
    """`pixels` is `[H, W, 4]` in the stored order. The rows run from the top."""
    height, width, _ = pixels.shape
    extra = struct.pack("<4I", *masks) if masks else b""
    header = struct.pack("<IiiHHI20x", 40 + len(extra), width, -height, 1, 32, 3 if masks else 0)
    start = 14 + len(header) + len(extra)
    body = header + extra + np.ascontiguousarray(pixels).tobytes()
    return b"BM" + struct.pack("<I4xI", 14 + len(body), start) + body
