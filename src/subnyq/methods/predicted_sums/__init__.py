"""The sensor of ecg-af: nested sums with predicted differences, and their range coder."""
