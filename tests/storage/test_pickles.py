import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from reference import assert_same
from specimens import PICKLED, SPECIMENS, answers, assert_recorded_answers

import knn

OLD = Path(__file__).parents[1] / "saved" / "pickles-0.1.0"
OLD_PICKLES = sorted(OLD.glob("*.pickle"))


def modules_named_by(thing):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(thing))).load()
    return {module for module in named if module.partition(".")[0] == "knn"}


def test_every_kind_has_an_old_pickle():
    assert {file.stem for file in OLD_PICKLES} == PICKLED.keys()


@pytest.mark.parametrize("file", OLD_PICKLES, ids=lambda file: file.stem)
def test_a_pickle_of_0_1_0_opens_whole_and_pickles_again(file):
    opened = pickle.loads(file.read_bytes())
    assert_recorded_answers(file, opened)
    assert_recorded_answers(file, pickle.loads(pickle.dumps(opened)))
    fresh = PICKLED[file.stem]()
    assert type(opened) is type(fresh)
    assert getattr(opened, "__dict__", {}).keys() <= getattr(fresh, "__dict__", {}).keys()


@pytest.mark.parametrize("mmap_mode", [None, "r"])
@pytest.mark.parametrize("file", sorted(OLD.glob("*.joblib")), ids=lambda file: file.stem)
def test_a_joblib_file_of_0_1_0_opens(file, mmap_mode):
    assert_recorded_answers(file, joblib.load(file, mmap_mode))


@pytest.mark.parametrize("name", ["table", "choice", "dask-index"])
def test_an_old_pickle_opens_before_knn_is_imported(name):
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    data = (OLD / f"{name}.pickle").read_bytes()
    printed = subprocess.check_output([sys.executable, "-c", script], input=data)
    assert printed.decode().strip() == type(PICKLED[name]()).__name__


@pytest.mark.parametrize("name", PICKLED | SPECIMENS)
def test_a_new_pickle_keeps_the_answers_and_names_only_public_modules(name):
    original = (PICKLED | SPECIMENS)[name]()
    for twin in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
        assert_same(answers(name, twin), answers(name, original))
    modules = modules_named_by(original)
    assert modules or name == "subclass"
    assert all(module.count(".") == 1 and "._" not in module for module in modules), modules


def test_a_pickle_of_a_newer_format_says_to_upgrade():
    state = knn.KDTree([[0.0]]).__getstate__() | {"format": 99}
    with pytest.raises(ValueError, match="Upgrade knn"):
        object.__new__(knn.KDTree).__setstate__(state)


class WithSlots(knn.KNeighborsClassifier):
    __slots__ = ("note",)


def test_a_subclass_keeps_its_slots():
    model = WithSlots(1).fit([[0], [1]], ["a", "b"])
    model.note = "kept"
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.note == "kept"
        assert twin.predict([[0.9]]).tolist() == ["b"]
