"""A traced NumPy function: its OpenCL C, its slope, its ONNX form and its saved form."""
