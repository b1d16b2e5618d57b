import io
import time

import numpy as np
import pytest
from probes import run_in_ranges, set_progress_delay

import knn

X = np.random.default_rng(0).random((4000, 6))


class Terminal(io.StringIO):
    def isatty(self):
        return True


def learn():
    knn.LMNN().fit(X, X[:, 0] > 0.5)


def shown(monkeypatch, stream, delay, work=learn):
    monkeypatch.setattr("sys.stderr", stream)
    set_progress_delay(monkeypatch, delay)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    work()
    return stream.getvalue()


def test_long_work_shows_one_bar_on_a_terminal(monkeypatch):
    text = shown(monkeypatch, Terminal(), 0)
    assert "Learning the metric" in text


def test_an_automatic_fit_shows_a_bar(monkeypatch):
    text = shown(monkeypatch, Terminal(), 0, lambda: knn.AutoRegressor().fit(X, X[:, 0]))
    assert "Learning" in text


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_long_job_of_the_pool_shows_a_bar(monkeypatch, n_jobs):
    def work():
        run_in_ranges(lambda start, stop: time.sleep((stop - start) / 100), 30, 1e7, n_jobs)

    assert "Working" in shown(monkeypatch, Terminal(), 0, work)


@pytest.mark.parametrize(("stream", "delay"), [(io.StringIO, 0), (Terminal, 1e9)])
def test_short_work_and_logs_show_none(monkeypatch, stream, delay):
    assert shown(monkeypatch, stream(), delay) == ""
