"""The learned mask and the network of Machidon and Pejović."""
