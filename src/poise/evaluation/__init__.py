"""Judging controllers on paired scenarios."""
