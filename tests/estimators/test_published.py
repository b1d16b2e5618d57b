"""Results published for public data sets, whose tables give a tied vote to the smallest label."""

import numpy as np
import pytest

from knn import KNeighborsClassifier

# Test accuracy in percent for k = 1 to 11, as the sets' creators give it.
DIGIT_TABLES = {
    "optdigits": [98.00, 97.38, 97.83, 97.61, 97.89, 97.77, 97.66, 97.66, 97.72, 97.55, 97.89],
    "pendigits": [97.74, 97.37, 97.80, 97.66, 97.60, 97.57, 97.54, 97.54, 97.46, 97.48, 97.34],
}


def fitted(data, k, algorithm="auto"):
    model = KNeighborsClassifier(k, algorithm=algorithm, tie_break="first")
    return model.fit(data["X_train"], data["y_train"])


def percent_right(data, k, algorithm="auto"):
    return round(100 * fitted(data, k, algorithm).score(data["X_test"], data["y_test"]), 2)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("name", DIGIT_TABLES)
def test_digit_tables(load_data, name, algorithm):
    data = load_data(name)
    assert [percent_right(data, k, algorithm) for k in range(1, 12)] == DIGIT_TABLES[name]


@pytest.mark.parametrize(
    ("name", "k", "percent"),
    [
        ("usps", 1, 94.37),
        ("ecg200", 1, 88.00),  # An error of 0.1200 in the UCR archive.
        ("ecgfivedays", 1, 79.67),  # An error of 0.2033.
        ("satimage", 3, 90.35),  # Measured with scikit-learn. The Statlog study has 90.6.
    ],
)
def test_accuracy(load_data, name, k, percent):
    assert percent_right(load_data(name), k) == percent


def test_mixture_from_the_elements_of_statistical_learning(load_data):
    data = load_data("esl_mixture")
    model = fitted(data, 7)
    assert 1 - model.score(data["X_train"], data["y_train"]) == pytest.approx(0.145)
    chance_wrong = np.where(model.predict(data["X_test"]) == 1, 1 - data["prob"], data["prob"])
    assert data["marginal"] @ chance_wrong == pytest.approx(0.2245, abs=5e-5)
