"""Real and synthetic data. A real set that is absent raises FileNotFoundError."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")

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
