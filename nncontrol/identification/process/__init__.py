"""Process models: a gain, lags, a zero, an integrator and a dead time for each pair of channels."""
