"""The two papers' experiments. Run them from the checkout, as `python -m papers.NAME`."""
