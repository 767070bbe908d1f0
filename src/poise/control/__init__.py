"""Classical control: equilibria, linear models, LQR, LQG and PID."""
