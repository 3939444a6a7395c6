"""What a channel measures. Its modality owns its choice, its checks and its drawing."""

from functools import lru_cache

from subnyq.io.modalities.base import Modality, UnitFault
from subnyq.io.modalities.ecg import Ecg
from subnyq.io.modalities.motion import Acceleration, Rotation
from subnyq.io.modalities.ppg import Ppg

__all__ = [
    "ACCELERATION",
    "ECG",
    "OTHER",
    "PPG",
    "ROTATION",
    "Modality",
    "UnitFault",
    "modality_of",
]

ECG, PPG, ACCELERATION, ROTATION, OTHER = Ecg(), Ppg(), Acceleration(), Rotation(), Modality()


@lru_cache(maxsize=1024)
def modality_of(name: str, unit: str) -> Modality:
    """Return the modality of a channel with this name and standard unit."""
    known = (ACCELERATION, ROTATION, PPG, ECG)
    return next((each for each in known if each.matches(name, unit)), OTHER)
