"""The entropy controller of Machidon and Pejović."""
