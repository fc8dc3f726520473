"""What runs beside the model, in each of vLLM's workers."""
