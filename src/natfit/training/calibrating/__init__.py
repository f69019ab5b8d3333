"""Fitting a calibrator to outputs for rows that the members never saw."""
