"""Decoding stays within its memory, and threads within a container's share of the cores."""

import concurrent.futures
import os
import struct
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
from PIL import Image

from keras_attr.errors import UnreadableImage
from keras_attr.preprocessing import files
from tests.image_formats import chunk
from tests.support import encoded

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc, or cgroups.")


def rgba_png(width, height, bits=8, rows=0):
    packer, row = zlib.compressobj(1), bytes(1 + 4 * width) if rows else b""
    data = b"".join(packer.compress(row) for _ in range(rows)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBB3x", width, height, bits, 6))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def printed(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout.split()


@pytest.mark.parametrize(
    ("header", "limit"),
    [
        ((1, 119_000_000), "for a side is 65,535"),
        ((65_536, 1), "for a side is 65,535"),
        ((11_000, 11_000), "120,000,000"),
        ((10_900, 11_000, 16), "50,000,000"),
    ],
)
def test_an_image_past_a_limit_is_refused_by_its_header(header, limit):
    for read in (files.decode, lambda content: files.inspect(content, header_only=True)):
        with pytest.raises(UnreadableImage, match=limit):
            read(rgba_png(*header))


def test_a_photograph_of_48_megapixels_is_within_the_limits_even_with_16_bits():
    assert files.inspect(rgba_png(8064, 6048, 16), header_only=True) is None


def test_a_large_image_is_reduced_to_nearly_the_same_pixels(monkeypatch):
    noise = np.random.default_rng(0).integers(0, 255, (4, 5, 4), np.uint8)
    content = encoded(Image.fromarray(noise).resize((1301, 1003), Image.Resampling.BICUBIC))
    exact = files.load_image(content, 32)
    monkeypatch.setattr(files, "_MOST_UNREDUCED_PIXELS", 2**20)
    assert files.decode(content, 100).shape == (101, 131, 3)
    np.testing.assert_allclose(files.load_image(content, 32), exact.astype(int), atol=2)


def test_threads_never_hold_more_than_the_budget_and_failures_give_it_back():
    from keras_attr.preprocessing.limits import MemoryBudget

    budget, held, seen = MemoryBudget(total=10, negligible=0), [], []

    def hold(size):
        with budget.reserve(size):
            held.append(size)
            time.sleep(0.001)
            seen.append(list(held))
            held.remove(size)
            raise UnreadableImage

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for size in np.random.default_rng(0).integers(1, 14, 200).tolist():
            pool.submit(hold, size)
    assert len(seen) == 200 and max(map(len, seen)) > 1
    assert all(sum(sizes) <= 10 or len(sizes) == 1 for sizes in seen)


@on_linux
@pytest.mark.slow
def test_many_large_images_at_once_take_the_memory_of_one(tmp_path):
    (tmp_path / "large.png").write_bytes(rgba_png(10_000, 10_000, rows=10_000))
    script = """
import concurrent.futures, re, sys
from keras_attr.preprocessing import load_image
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    list(pool.map(load_image, [sys.argv[1]] * 3, [224] * 3))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    (kilobytes,) = printed(script, tmp_path / "large.png")
    assert int(kilobytes) < 600_000


@on_linux
def test_threads_keep_to_a_containers_cpu_quota():
    script = """
import builtins, io, os
quota, exists, read = "/sys/fs/cgroup/cpu.max", os.path.exists, open
os.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: range(64)
os.path.exists = lambda path: path == quota or exists(path)
builtins.open = lambda path, *more, **named: (
    io.StringIO("100000 100000") if path == quota else read(path, *more, **named)
)
import numpy, threadpoolctl
from keras_attr import parallel
import scipy.linalg
print(parallel.worker_count(), os.environ["TF_NUM_INTRAOP_THREADS"])
print(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""
    unset = {name: value for name, value in os.environ.items() if "_THREADS" not in name}
    assert printed(script, env=unset) == [b"1"] * 3
