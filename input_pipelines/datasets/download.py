"""Downloads one file, which appears whole and checked or not at all."""

import codecs
import hashlib
import logging
import shutil
import sys
from pathlib import Path

import filelock
import gdown
import requests

_LOG = logging.getLogger(__name__)
_SILENT_SECONDS = 30
_RETRIES = 3


class DownloadFailed(Exception):
    """The message is the reason, in a few words."""


def download(url: str, target: Path, sha256: str | None, unfinished: Path) -> None:
    """`unfinished` is a folder for this file alone, from which a later call resumes."""
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{unfinished}.lock"):
        if target.exists():  # Another run held the lock.
            return
        _LOG.info("Downloading %s", url)
        received = unfinished / target.name
        try:
            _receive_or_start_over(url, received)
        except (gdown.DownloadError, requests.RequestException) as error:
            raise DownloadFailed(_reason(error)) from error
        fault = _fault(received, sha256)
        if not fault:
            target.parent.mkdir(parents=True, exist_ok=True)
            received.replace(target)
        shutil.rmtree(unfinished)
        if fault:
            raise DownloadFailed(fault)


def is_error_page(path: Path) -> bool:
    """Whether the file is empty or a web page, which some servers send with status 200."""
    with path.open("rb") as file:
        return file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"<", b"")


def _receive_or_start_over(url: str, path: Path) -> None:
    try:
        _receive(url, path)
    except gdown.DownloadError as error:
        if "byte range" not in str(error):
            raise
        _LOG.info("The server cannot resume, so the download starts over.")
        shutil.rmtree(path.parent)
        _receive(url, path)


def _receive(url: str, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    gdown.download(
        url,
        str(path),
        resume=True,
        timeout=_SILENT_SECONDS,
        retries=_RETRIES,
        quiet=not sys.stderr.isatty(),
        use_cookies=False,
        user_agent="keras-attr",
    )


def _reason(error: BaseException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    # The last of the chain says what happened; the rest say who passed it on.
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__


def _fault(path: Path, sha256: str | None) -> str | None:
    if is_error_page(path):
        return "the server sent a web page or nothing, in place of the file"
    with path.open("rb") as file:
        if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            return "the file has the wrong checksum"
    return None
