"""Separates a picture from its metadata, and reads its orientation.

Pillow gives up on a whole file, or on its orientation, over one broken tag. So it is handed the
picture alone. `graph/blocks.py` follows the same steps, with the same patterns.
"""

import contextlib
import dataclasses
import re
import struct
import zlib
from collections.abc import Iterator

JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# How the blocks of JPEG, PNG and WebP begin. Each pattern suits both `re` and RE2.
EXIF_BLOCK = r"(?:Exif\x00\x00|eXIf|tEXtexif\x00|EXIF)(?:Exif\x00\x00)?"
HEX_EXIF_BLOCK = r"(?:tEXt|zTXt|iTXt)Raw profile type exif\x00"
XMP_BLOCK = r"(?:http://ns\.adobe\.com/xap/1\.0/\x00|(?:tEXt|zTXt|iTXt)XML:com\.adobe\.xmp|XMP )"
DEFLATED_BLOCK = r"(?:zTXt[^\x00]*\x00\x00|iTXt[^\x00]*\x00\x01\x00[^\x00]*\x00[^\x00]*\x00)"
NOT_HEX = r"^[^\n]*\n[^\n]*\n[^\n]*\n|\s"
XMP_ORIENTATION = r'tiff:Orientation(?:="|>)([0-9])'

ORIENTATION_TAG = 0x0112
SHORT, LONG = 3, 4
# Deflated text can grow a thousandfold, so only the start of a text is read.
MAX_DEFLATED_BYTES = 2**15
MAX_TEXT_BYTES = 2**18


@dataclasses.dataclass(frozen=True)
class Metadata:
    exif: bytes = b""
    xmp: bytes = b""

    def orientation(self) -> int:
        """EXIF's number, where 1 is upright and 2 to 8 are the turns and mirrorings."""
        in_xmp = re.search(XMP_ORIENTATION.encode(), self.xmp)
        return _exif_orientation(self.exif) or (int(in_xmp[1]) if in_xmp else 1)


def separate(encoded: bytes) -> tuple[bytes, Metadata | None]:
    """The picture and its metadata. Formats other than JPEG, PNG and WebP come back whole."""
    if encoded.startswith(JPEG):
        spans, name_offset, trailer = list(_jpeg_metadata(encoded)), 4, 0
    elif encoded.startswith(PNG):
        spans, name_offset, trailer = list(_png_metadata(encoded)), 4, 4
    elif encoded[8:12] == b"WEBP":
        return encoded, _read(list(_webp_blocks(encoded)))
    else:
        return encoded, None
    kept = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), None], strict=True)
    picture = b"".join(memoryview(encoded)[start:end] for start, end in kept)
    return picture, _read([encoded[start + name_offset : end - trailer] for start, end in spans])


def _jpeg_metadata(encoded: bytes) -> Iterator[tuple[int, int]]:
    offset = 2
    while offset + 4 <= len(encoded) and encoded[offset : offset + 2] != b"\xff\xda":
        lead, marker, length = struct.unpack_from(">BBH", encoded, offset)
        is_segment = lead == 0xFF and 0xC0 <= marker < 0xFF
        end = offset + (2 + length if is_segment else 1)
        # APP0 and APP14 stay, since they name the colour space.
        if is_segment and 0xE1 <= marker <= 0xED:
            yield offset, end
        offset = end


def _png_metadata(encoded: bytes) -> Iterator[tuple[int, int]]:
    offset, name = 8, b""
    while offset + 8 <= len(encoded) and name != b"IEND":
        length, name = struct.unpack_from(">I4s", encoded, offset)
        if name[:1].islower() and name != b"tRNS":
            yield offset, offset + 12 + length
        offset += 12 + length


def _webp_blocks(encoded: bytes) -> Iterator[bytes]:
    offset = 12
    while offset + 8 <= len(encoded):
        name, length = struct.unpack_from("<4sI", encoded, offset)
        yield name + encoded[offset + 8 : offset + 8 + length]
        offset += 8 + length + length % 2


def _read(blocks: list[bytes]) -> Metadata:
    def first(pattern: str) -> bytes:
        return next((block for block in blocks if re.match(pattern.encode(), block)), b"")

    exif = re.sub(f"^{EXIF_BLOCK}".encode(), b"", first(EXIF_BLOCK))
    with contextlib.suppress(ValueError):
        # ImageMagick and Exiv2 keep a PNG's EXIF as hexadecimal text.
        digits = re.sub(NOT_HEX.encode(), b"", _text(first(HEX_EXIF_BLOCK)))
        exif = exif or bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
    return Metadata(exif, _text(first(XMP_BLOCK)))


def _text(block: bytes) -> bytes:
    if header := re.match(DEFLATED_BLOCK.encode(), block):
        try:
            block = zlib.decompressobj().decompress(block[header.end() :][:MAX_DEFLATED_BYTES])
        except zlib.error:
            return b""
    return block[:MAX_TEXT_BYTES]


def _exif_orientation(exif: bytes) -> int:
    """Reads the orientation from EXIF, or returns 0 if it has none."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    with contextlib.suppress(struct.error):
        (directory,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, directory)
        for offset in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind, _, value = struct.unpack_from(f"{order}HHI4s", exif, offset)
            if tag == ORIENTATION_TAG and kind in (SHORT, LONG):
                return struct.unpack_from(order + ("H" if kind == SHORT else "I"), value)[0]
    return 0
