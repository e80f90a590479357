"""What runs the network: ONNX Runtime on the CPU, or TensorRT on a GPU."""

import os

# Unless this is set before it is imported, ONNX Runtime stores a device id and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
