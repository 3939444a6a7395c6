"""From a time column's stamps to an even sample rate and its gaps."""
