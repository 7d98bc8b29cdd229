"""Solvers. They take rows and a penalty, and return coefficients with a report; a file for each method."""
