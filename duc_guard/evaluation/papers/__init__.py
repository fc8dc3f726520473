"""The two papers behind the guard, run with calibration's own stages."""
