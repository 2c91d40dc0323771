"""Reads the text, JSON and XML that labelling tools write, within limits."""

import io
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

from input_pipelines.packed.files import read_file, size_of
from keras_attr.errors import InputError, first_line

_LOG = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20
MAX_LINES = 2_000_000  # Of a table or a list. Parsed, each takes some hundreds of bytes.
MAX_VALUES = 10_000_000  # Parsed, each takes some tens of bytes.
MAX_XML_DEPTH = 32
MAX_XML_ELEMENTS = 100_000  # Within one child of the root, such as one image.
# For `mentions`. JSON below a comment or a fence is recognised, so that its fault can be named.
JSON_START = rb"(?s)\A[^\w{\[/#`]*+(?:(?://|#|```)[^\n]*+\s*+)*+"


class TooLarge(InputError):
    """A file of labels is past a limit."""


def _read(path: Path) -> bytes:
    if size_of(path) > MAX_BYTES:
        raise TooLarge(f"{path} is too large: a file of labels may have {MAX_BYTES:,} bytes.")
    return read_file(path)


def check_lines(path: Path, encoded: bytes) -> None:
    if max(encoded.count(b"\n"), encoded.count(b"\r")) > MAX_LINES:
        raise TooLarge(f"{path} is too large: a table or a list may have {MAX_LINES:,} lines.")


def read_lines(path: Path) -> list[str]:
    """Reads a text file's lines, without the spaces around them."""
    check_lines(path, encoded := _read(path))
    return [line.strip() for line in as_unicode(path, encoded).splitlines()]


def as_unicode(path: Path, encoded: bytes) -> str:
    if encoded.isascii() and b"\0" not in encoded:
        return encoded.decode()
    import chardet  # Many folders do not need it.

    # Thousands of file names would drown the few words that tell one code page from another.
    cells = dict.fromkeys(re.split(rb"[,;\t\r\n]", encoded))
    words = b"".join(cell + b" " for cell in cells if cell.isalpha() or not cell.isascii())
    encoding = chardet.detect(
        encoded if b"\0" in encoded else words,  # UTF-16 cannot be cut at single bytes.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=("koi8-r", "koi8-u"),  # No spreadsheet saves these.
        prefer_superset=True,
        max_bytes=len(encoded) + 1,
    )["encoding"]
    try:
        content = encoded.decode(encoding) if encoding else "\0"
    except UnicodeDecodeError:
        content = "\0"
    if not encoding or "\0" in content:
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8) or xlsx.")
    if not (encoded.isascii() or encoding.lower().startswith("utf")):
        _LOG.info("%s is read as %s. If its words look wrong, save it as UTF-8.", path, encoding)
    return content


def mentions(path: Path, pattern: bytes) -> bool:
    """Whether the file matches `pattern`, which tells its format without parsing it."""
    try:
        if size_of(path) > MAX_BYTES:
            return True  # Reading it then names the limit.
        return bool(re.search(pattern, read_file(path).replace(b"\0", b"")))  # Also in UTF-16.
    except OSError:
        return False


def read_json(path: Path) -> Any:
    encoded = _read(path)
    if sum(map(encoded.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise TooLarge(f"{path} is too large: JSON may have {MAX_VALUES:,} values.")
    try:
        return json.loads(encoded)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    except UnicodeError:
        raise InputError(f"{path} is not in UTF-8, as JSON must be. Save it as that.") from None
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {first_line(error)}") from error


def xml_children(path: Path) -> Iterator[Element]:
    """Yields the root's children one at a time. It refuses a file that declares entities."""
    from defusedxml import DefusedXmlException, ElementTree

    above: list[Element] = []
    count = 0
    # Tools write a computer's own code page, whatever they declare.
    text = io.BytesIO(as_unicode(path, _read(path)).lstrip().encode())
    parser = ElementTree.XMLParser(target=TreeBuilder(), encoding="utf-8")
    try:
        for event, element in ElementTree.iterparse(text, ("start", "end"), parser):
            if event == "start":
                above.append(element)
                if len(above) > MAX_XML_DEPTH or (count := count + 1) > MAX_XML_ELEMENTS:
                    raise InputError(
                        f"{path} is nested over {MAX_XML_DEPTH} deep, or has over "
                        f"{MAX_XML_ELEMENTS:,} elements for one image."
                    )
            elif above.pop() is not None and len(above) == 1:
                yield element
                above[0].remove(element)
                count = 0
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are never resolved.") from None
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not XML: {first_line(error)}") from error
