"""Training, calibration and evaluation of model bundles."""
