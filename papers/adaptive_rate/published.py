"""The figures that the paper's text gives. Accuracy is in %, by % of the samples."""

FIXED = {10: 73, 50: 85, 100: 88}
ADAPTIVE = {25: 87, 50: 88}
RIGHT_AT_LOWEST_RATE = {"lying": 95, "sitting": 70, "walking": 55}
ENTROPY_GAP = 70
ENERGY_SAVED = {"high-accuracy": 43, "high-compression": 46}
