"""Real and synthetic data. A real set that is absent raises FileNotFoundError."""

import errno
import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks import sentences

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")
CACHE = ROOT / ".benchmarks" / "data"

Split = tuple[np.ndarray, np.ndarray]
# source(rng, n, m, d) gives at most n rows and m queries. Real sets have their own d.
Source = Callable[[Generator, int, int, int], Split]


def cloud(name: str) -> np.ndarray:
    with np.load(SHARED / f"{name}.npz") as arrays:
        return arrays["X"]


def split(name: str, rng: Generator) -> Split:
    """A set's training and test rows; without test rows, a random fifth is held out."""
    with np.load(SHARED / f"{name}.npz") as arrays:
        if "X_test" in arrays:
            return arrays["X_train"], arrays["X_test"]
        X = arrays["X"]
    held_out = rng.random(len(X)) < 0.2
    return X[~held_out], X[held_out]


def labelled(name: str) -> Split:
    with np.load(SHARED / f"{name}.npz") as arrays:
        return arrays["X_train"], arrays["y_train"]


def table(name: str) -> Any:
    import pandas as pd

    return pd.read_csv(SHARED / f"{name}.csv.gz")


def usps(rng: Generator, n: int, m: int, d: int) -> Split:
    X, Q = split("usps", rng)
    return X[:n], Q[:m]


def fashion(rng: Generator, n: int, m: int, d: int) -> Split:
    def images(part: str, count: int) -> np.ndarray:
        with gzip.open(FASHION / f"{part}-images-idx3-ubyte.gz") as file:
            header = 16
            pixels = np.frombuffer(file.read(header + count * 784), np.uint8, offset=header)
        return pixels.reshape(-1, 784)

    return images("train", n), images("t10k", m)


def _cached(name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Rows that are slow to make, kept between runs as float32."""
    path = CACHE / f"{name}.npy"
    if not path.exists():
        rows = make().astype(np.float32)
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial.npy")
        np.save(unfinished, rows)
        unfinished.replace(path)
    return np.load(path)


def _components(images: np.ndarray, count: int = 50) -> np.ndarray:
    """The images' coordinates on their leading principal axes."""
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows -= rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    _, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64))
    return rows @ axes[:, ::-1][:, :count].astype(np.float32)


def fashion50(rng: Generator, n: int, m: int, d: int) -> Split:
    """Fashion-MNIST on its 50 principal components."""
    rows = _cached("fashion50", lambda: _components(np.vstack(fashion(rng, 60_000, 10_000, d))))
    return rows[:60_000][:n], rows[60_000:][:m]


def shifted50(rng: Generator, n: int, m: int, d: int) -> Split:
    """Fashion-MNIST moved a pixel up, down, left and right, on 50 principal components.

    There are 240,000 rows. The queries are the last of them.
    """

    def make() -> np.ndarray:
        images = fashion(rng, 60_000, 0, d)[0].reshape(-1, 28, 28)
        framed = np.pad(images, ((0, 0), (1, 1), (1, 1)))
        corners = (2, 1), (0, 1), (1, 2), (1, 0)
        return _components(np.vstack([framed[:, y : y + 28, x : x + 28] for y, x in corners]))

    rows = _cached("shifted50", make)
    return rows[:n], rows[len(rows) - m :]


def minilm(rng: Generator, n: int, m: int, d: int) -> Split:
    """Sentence embeddings of 384 columns: 50,000 rows and 10,000 queries."""

    def make() -> np.ndarray:
        texts = sentences.glosses()
        sample = np.random.default_rng(0).permutation(len(texts))[:60_000]
        try:
            encode = sentences.encoder()
        except (ImportError, OSError) as error:
            missing = f"way to run {sentences.MODEL} ({error})"
            raise FileNotFoundError(errno.ENOENT, "Missing", missing) from error
        return encode([texts[row] for row in sample])

    rows = _cached("minilm", make)
    return rows[:50_000][:n], rows[50_000:][:m]


def _drawn(draw: Callable[[Generator, tuple[int, int]], np.ndarray]) -> Source:
    """Rows and queries from one distribution."""

    def source(rng: Generator, n: int, m: int, d: int) -> Split:
        rows = draw(rng, (n + m, d))
        return rows[:n], rows[n:]

    return source


uniform = _drawn(lambda rng, shape: rng.random(shape))
gauss = _drawn(lambda rng, shape: rng.standard_normal(shape))
lognormal = _drawn(lambda rng, shape: rng.lognormal(size=shape))
student = _drawn(lambda rng, shape: rng.standard_t(3, shape))


@_drawn
def embeddings(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Unit vectors near a subspace of 32 dimensions."""
    rows = rng.standard_normal((shape[0], 32)) @ rng.standard_normal((32, shape[1]))
    rows += rng.standard_normal(shape)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@_drawn
def clusters(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Five tight clusters in the unit cube."""
    rows = 0.01 * rng.standard_normal(shape, np.float32)
    rows += rng.choice(rng.random((5, shape[1]), np.float32), shape[0])
    return rows


@_drawn
def huge_columns(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Three columns are 30 times the rest."""
    rows = rng.standard_normal(shape)
    rows[:, rng.permutation(shape[1])[:3]] *= 30
    return rows


def manifold(dimensions: int) -> Source:
    """A smooth, curved surface of a few dimensions, which no column or axis follows."""

    def draw(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
        phases = rng.random((shape[0], dimensions)) @ rng.normal(0, 2, (dimensions, shape[1]))
        return np.sin(phases + rng.uniform(0, 2 * np.pi, shape[1]))

    return _drawn(draw)


@_drawn
def duplicates(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """About a hundred copies of each point."""
    return rng.choice(rng.random((1 + shape[0] // 100, shape[1])), shape[0])


@_drawn
def correlated(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.standard_normal(shape) @ (np.eye(shape[1]) + rng.random((shape[1], shape[1])))


@_drawn
def places(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Latitude and longitude in radians, spread evenly over the globe."""
    latitudes = np.arcsin(rng.uniform(-1, 1, shape[0]))
    return np.column_stack([latitudes, rng.uniform(-np.pi, np.pi, shape[0])])


def far(rng: Generator, n: int, m: int, d: int) -> Split:
    """Tight clusters in the unit cube, and queries from a cube ten times as wide."""
    X = rng.choice(rng.random((20, d)), n) + rng.normal(scale=0.01, size=(n, d))
    return X, rng.uniform(-4.5, 5.5, (m, d))
