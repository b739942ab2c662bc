"""Models on their way to ONNX, and to and from scikit-learn."""
