"""Compiled building blocks that the solvers and the run loop share."""
