"""From a controller's traced step to one small graph, and from that to ONNX and to C."""
