"""A pickle opens in a process that is unlike the one that wrote it."""

import pickle

import numpy as np
from subprocesses import output_of

from knn import NearestNeighbors

BYTES = np.random.default_rng(0).integers(0, 256, (60, 3), np.uint8)
X = BYTES.astype(float)


def test_a_pickle_loads_under_another_instruction_set():
    models = [NearestNeighbors(algorithm=name).fit(X) for name in ("kd_tree", "brute")]
    script = f"""
import pickle
print([model.kneighbors()[1].tolist() for model in pickle.loads({pickle.dumps(models)!r})])"""
    expected = [model.kneighbors()[1].tolist() for model in models]
    assert output_of(script, KNN_SIMD="baseline") == str(expected)
