"""Machidon and Pejović, Computing Frontiers 2022."""
