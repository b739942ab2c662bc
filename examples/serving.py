"""Put a model into service: from clnn's own file, or from ONNX, which needs no OpenCL.

It needs `pip install onnx onnxruntime`, and writes two files to the current folder.
"""

from pathlib import Path

import numpy as np
import onnxruntime
from sklearn.datasets import load_wine

import clnn

wine = load_wine()
X, labels = wine.data.astype(np.float32), wine.target_names[wine.target]
model = clnn.MLPClassifier(scaling="standard", max_iter=500, random_state=0).fit(X, labels)

clnn.save(model, "wine.clnn")
Path("wine.onnx").write_bytes(clnn.to_onnx(model).SerializeToString())

# A server loads the model once, and then answers one row at a time.
row = X[100:101]
served = clnn.load("wine.clnn")
print("clnn:", served.predict(row), served.predict_proba(row).round(3))

# The graph has the scaling and the labels inside it, so it takes the same raw row.
label, probabilities = onnxruntime.InferenceSession("wine.onnx").run(None, {"X": row})
print("ONNX Runtime:", label, probabilities.round(3))
print(f"Largest difference: {np.abs(probabilities - served.predict_proba(row)).max():.0e}")
