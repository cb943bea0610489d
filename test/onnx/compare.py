"""Runs exported models in ONNX Runtime, and prints how far each is from bpn's own answers.

Each argument is a JSON file: the model in hexadecimal, and rows with their features and answers.
"""

import json
import sys
from datetime import datetime, timezone

import numpy as np
import onnx
import onnxruntime


def number(value, meaning):
    if value is None:
        return np.nan
    if isinstance(value, list):
        return [number(element, meaning) for element in value]
    if "1970" in meaning:
        instant = datetime.fromisoformat(value)
        return instant.replace(tzinfo=instant.tzinfo or timezone.utc).timestamp()
    if "seconds" in meaning:
        return np.dot([float(part) for part in value.split(":")], [3600, 60, 1])
    return value


def column(declared, values, null):
    if declared.type.tensor_type.elem_type == onnx.TensorProto.STRING:
        return np.array([null if value is None else str(value) for value in values], dtype=object)
    shape = [size.dim_value for size in declared.type.tensor_type.shape.dim[1:]]
    numbers = [np.broadcast_to(number(value, declared.doc_string), shape) for value in values]
    return np.array(numbers, dtype=np.float64)


def compare(case):
    file = bytes.fromhex(case["file"])
    model = onnx.load_from_string(file)
    onnx.checker.check_model(model, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 3  # it warns of each optional input
    session = onnxruntime.InferenceSession(file, settings, providers=["CPUExecutionProvider"])
    rows = case["rows"]
    required = [given.name for given in session.get_inputs()]
    feed = {
        given.name: column(given, [row["features"][given.name] for row in rows], case["null"])
        for given in model.graph.input
        if given.name in required or case["feed_all"]
    }
    names = [output.name for output in session.get_outputs()]
    answers = session.run(None, feed)
    expected = np.array([row["outputs"] for row in rows])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["summary"])["classes"]
    result = {
        "inputs": [given.name for given in model.graph.input],
        "required": required,
        "outputs": names,
        "error": np.abs(answers[0] - expected).max() / np.abs(expected).max(),
        "spread": expected.std(axis=0).min() / np.abs(expected).max(),
    }
    if "bpn_quantiles" in names:
        quantiles = np.array([row["quantiles"] for row in rows])
        error = np.abs(answers[1] - quantiles).max() / np.abs(quantiles).max()
        result["error"] = np.max([result["error"], error])
    if classes:
        result["other_class"] = np.mean(answers[-1] != [row["class"] for row in rows])
    if "bpn_probabilities" in names:
        probabilities = [[row["probabilities"][label] for label in classes] for row in rows]
        result["error"] = np.max([result["error"], np.abs(answers[1] - probabilities).max()])
    return result


if __name__ == "__main__":
    results = []
    for path in sys.argv[1:]:
        with open(path, encoding="utf-8") as source:
            results.append(compare(json.load(source)))
    print(json.dumps(results, allow_nan=False))
