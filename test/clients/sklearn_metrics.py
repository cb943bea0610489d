"""Prints what scikit-learn makes of bpn's predictions.

Each argument is a JSON file of rows: their actual and predicted targets, weights, and for a
classifier the probabilities in the order of its classes.
"""

import json
import sys
from functools import partial

import numpy as np
from sklearn import metrics


def regression(case, weights):
    def score(function):
        return function(case["actual"], case["predicted"], sample_weight=weights)

    deviance = partial(metrics.mean_tweedie_deviance, power=case["power"])
    return ({"deviance": score(deviance)} if case["power"] else {}) | {
        "mse": score(metrics.mean_squared_error),
        "rmse": score(metrics.root_mean_squared_error),
        "mae": score(metrics.mean_absolute_error),
        "r2": score(metrics.r2_score),
    }


def classification(case, weights):
    actual, predicted = np.array(case["actual"]), np.array(case["predicted"])
    probabilities = np.array(case["probabilities"])
    result = {
        "accuracy": metrics.accuracy_score(actual, predicted, sample_weight=weights),
        "log_loss": metrics.log_loss(actual, probabilities, sample_weight=weights),
        "macro_f1": metrics.f1_score(actual, predicted, average="macro", sample_weight=weights),
    }
    if "positive" in case:
        positive, scores = actual == case["positive"], probabilities[:, case["positive"]]
        flagged = predicted == case["positive"]
        result |= {
            "roc_auc": metrics.roc_auc_score(positive, scores, sample_weight=weights),
            "pr_auc": metrics.average_precision_score(positive, scores, sample_weight=weights),
            "precision": metrics.precision_score(positive, flagged, sample_weight=weights),
            "recall": metrics.recall_score(positive, flagged, sample_weight=weights),
        }
    return result


def curve(case):
    """Each threshold with its precision, recall and F1, the highest first."""
    positive = np.array(case["actual"]) == case["positive"]
    scores = np.array(case["probabilities"])[:, case["positive"]]
    precision, recall, thresholds = metrics.precision_recall_curve(positive, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    return np.column_stack([thresholds, precision[:-1], recall[:-1], f1[:-1]])[::-1].tolist()


def judge(path):
    with open(path, encoding="utf-8") as source:
        case = json.load(source)
    measure = classification if case["probabilities"] else regression
    return {
        "plain": measure(case, None),
        "weighted": measure(case, case["weights"]),
        "curve": curve(case) if "positive" in case else None,
    }


if __name__ == "__main__":
    print(json.dumps({path.split("/")[-1]: judge(path) for path in sys.argv[1:]}))
