from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def load_data():
    """A function from the name of a public data set to its arrays. It skips if there is none."""

    def load(name):
        path = DATA / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"needs ../shared/data/{path.name}")
        with np.load(path) as arrays:
            return dict(arrays)

    return load
