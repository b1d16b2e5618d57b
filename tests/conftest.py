"""Shared fixtures. Being here, this file also puts the helpers beside it on `sys.path`.

The folders have no `__init__.py`: with one, `distributed` would hide Dask's package of that name.
So no two test files may share a name.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def _data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return DATA / name


@pytest.fixture(scope="session")
def load_data():
    """A function from the name of a public data set to its arrays. It skips if there is none."""

    def load(name):
        with np.load(_data_file(f"{name}.npz")) as arrays:
            return dict(arrays)

    return load


@pytest.fixture(scope="session")
def table_path():
    """A function from the name of a public table to its CSV file. It skips if there is none."""
    return lambda name: _data_file(f"{name}.csv.gz")


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    """Each library's way from a dict of columns to a data frame."""
    return request.param
