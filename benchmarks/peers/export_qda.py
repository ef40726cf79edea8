"""Fit and save scikit-learn's QDA: `export_qda.py DATA.npz MODEL.joblib|MODEL.onnx [DTYPE]`."""

import sys
from pathlib import Path

import joblib
import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis


def export(source: Path, destination: Path, precision: str = "float32") -> None:
    with np.load(source) as data:
        rows, labels = data["rows"], data["labels"]
    model = QuadraticDiscriminantAnalysis().fit(rows, labels)
    if destination.suffix == ".onnx":
        from skl2onnx import to_onnx  # Only the ONNX environment has it.

        # ZipMap would turn each row of probabilities into a dictionary.
        graph = to_onnx(model, rows[:1].astype(precision), options={"zipmap": False})
        destination.write_bytes(graph.SerializeToString())
    else:
        joblib.dump(model, destination)


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
