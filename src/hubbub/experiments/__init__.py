"""Many runs of one model: sweeps, sensitivity and calibration."""
