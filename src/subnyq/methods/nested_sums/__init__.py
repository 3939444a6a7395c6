"""The sensor of ecg-af: sums of neighbouring samples, refined by differences."""
