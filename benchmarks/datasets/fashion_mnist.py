"""Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (MIT)."""

import gzip

import numpy as np

from benchmarks.datasets.debian import installed_file
from benchmarks.datasets.split import Split

PIXELS = 28 * 28


def fashion_mnist() -> Split:
    """60,000 training and 10,000 test images, as float32 rows between 0 and 1."""
    return Split(*_images_and_labels("train"), *_images_and_labels("t10k"))


def _images_and_labels(part: str) -> tuple[np.ndarray, np.ndarray]:
    images = _read_bytes(f"{part}-images-idx3", header=16).reshape(-1, PIXELS)
    labels = _read_bytes(f"{part}-labels-idx1", header=8)
    return images / np.float32(255), labels.astype(np.int64)


def _read_bytes(name: str, header: int) -> np.ndarray:
    path = f"/usr/share/datasets/fashion-mnist/{name}-ubyte.gz"
    content = gzip.decompress(installed_file(path, "dataset-fashion-mnist").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header)
