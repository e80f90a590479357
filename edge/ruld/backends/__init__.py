"""What runs the network: ONNX Runtime on the CPU, or TensorRT on a GPU."""
