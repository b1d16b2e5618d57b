"""Sources that give their rows in another order at each read, as a query or a shuffle may."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import knn
from knn.distributed import KNeighborsClassifier, KNeighborsRegressor

rng = np.random.default_rng(0)
X, Y = rng.random((600, 3)), rng.integers(0, 2, 600)


class Source:
    """X and Y side by side. Each read of a block is counted, and shuffles it."""

    def __init__(self, sizes_known=True):
        self.reads = 0
        table = da.from_array(np.c_[X, Y], (150, 4)).map_blocks(self._read, meta=X, name="read")
        table = table if sizes_known else table[table[:, 0] >= 0]
        self.X, self.y = table[:, :3], table[:, 3]

    def _read(self, block):
        self.reads += 1
        return rng.permutation(block)


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=[True, False], ids=["known sizes", "unknown sizes"])
def source(request):
    return Source(request.param)


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize("params", [{}, {"scale": "standard"}, {"metric": "cosine"}])
def test_a_fit_reads_each_block_once(source, kind, params):
    model = kind(1, **params).fit(source.X, source.y)
    assert source.reads == 4
    assert model.score(X, Y) == 1


def test_labels_that_are_cut_into_other_blocks_stay_with_their_rows():
    source = Source()
    model = KNeighborsClassifier(1).fit(source.X.rechunk((250, 2)), source.y.rechunk(70))
    assert (source.reads, model.score(X, Y)) == (4, 1)


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_a_score_reads_its_arguments_together(source, kind):
    model = kind(1).fit(da.from_array(X, 200), Y)
    assert model.score(source.X, source.y) == 1
    assert source.reads == 4


def test_a_score_keeps_each_weight_with_its_row(source):
    model = KNeighborsClassifier(1).fit(da.from_array(X, 200), np.ones(600))
    assert model.score(source.X, source.y, sample_weight=source.y) == 1


def test_lazy_results_that_are_computed_together_come_from_one_read(source):
    model = KNeighborsClassifier(1).fit(da.from_array(X, 200), Y)
    lazy = *model.kneighbors(source.X, 2), model.predict(source.X), source.X, source.y
    distances, indices, predicted, Q, y = dask.compute(*lazy)
    assert_array_equal(predicted, y)
    assert_array_equal(X[indices[:, 0]], Q)
    assert_allclose(np.linalg.norm(X[indices[:, 1]] - Q, axis=1), distances[:, 1])


def test_queries_whose_number_changes_between_reads_are_refused():
    limits = iter([0.5, 0.2])
    Q = da.from_array(X, -1).map_blocks(
        lambda block: block[block[:, 0] > next(limits)], chunks=((np.nan,), (3,)), meta=X
    )
    lazy = knn.distributed.build_index(da.from_array(X, 200)).query(Q)
    with pytest.raises(ValueError, match=r"read again, and has \d+ rows in place of"):
        dask.compute(*lazy)


def test_a_label_that_the_fit_did_not_see_is_refused_when_a_shard_is_rebuilt():
    with pytest.raises(ValueError, match="read again, and has a label that the fit did not see"):
        knn.distributed._codes(np.array([0, 1]), np.array([1, 2]))


def test_a_dask_frame_is_refused_with_advice_that_works():
    table = pd.DataFrame(np.c_[X, Y], columns=list("abcy"))
    frame = dd.from_map(lambda i: table[i::4].sample(frac=1), range(4), meta=table[:0])
    with pytest.raises(TypeError, match=r"X is a Dask DataFrame.*frame\.persist\(\)"):
        KNeighborsClassifier(1).fit(frame[list("abc")], frame.y)
    with pytest.raises(TypeError, match=r"y is a Dask Series.*frame\.persist\(\)"):
        KNeighborsClassifier(1).fit(frame[list("abc")].to_dask_array(), frame.y)
    apart = frame[list("abc")].to_dask_array(), frame.y.to_dask_array()
    fitted = KNeighborsClassifier(1).fit(da.from_array(X), Y)
    for call in (fitted.fit, fitted.score):
        with pytest.raises(ValueError, match=r"y changes each time .* apart from X.*persist"):
            call(*apart)
    whole = frame.to_dask_array()
    assert KNeighborsClassifier(1).fit(whole[:, :3], whole[:, 3]).score(X, Y) == 1
    frame = frame.persist()
    model = KNeighborsClassifier(1).fit(frame[list("abc")].to_dask_array(), frame.y.to_dask_array())
    assert model.score(X, Y) == 1


def test_the_columns_of_a_frame_that_share_their_read_are_taken():
    table = pd.DataFrame(np.c_[X, Y], columns=list("abcy"))
    read = dask.delayed(lambda i: table[i::4].sample(frac=1))
    frame = dd.from_delayed([read(i) for i in range(4)], meta=table[:0])
    model = KNeighborsClassifier(1).fit(frame[list("abc")].to_dask_array(), frame.y.to_dask_array())
    assert model.score(X, Y) == 1
