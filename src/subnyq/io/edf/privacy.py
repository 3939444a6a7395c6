"""Keeping what identifies the patient in an EDF header out of the labels."""

import re
import unicodedata

# Free-form fields mix names with what the study is about. These words identify nobody.
_CLINICAL_TERMS = """
    ab af afib afl asys bi bii ivr nod nsr pac paf prex pvc sbr sr st svt svta vf vfib vfl vt
    arrhythmia asystole atrial beat beats bigeminy block bradycardia cardiac ectopic episode
    fibrillation flutter heart non normal paced paroxysmal pause persistent rhythm sinus
    supraventricular tachycardia trigeminy unreadable ventricular
    apnea apnoea arousal asleep awake central desaturation hypopnea hypopnoea lights mixed nap
    night nrem obstructive rem sleep sleeping snore snoring stage wake
    closed epilepsy eyes hyperventilation ictal open photic seizure spike stimulation stimulus
    activity cycling downstairs exercise fall gait jogging lying motion movement recovery rest
    resting run running sit sitting stairs stand standing stress supine treadmill upstairs walk
    walking
    acc ecg eeg ekg emg eog holter imu ppg psg spo
    artefact artifact baseline calibration control data day end event female lead left male
    marker noise other patient record recording right session signal start study subject task
    test time trial unknown
    after and at before during for in no of off on the to with
"""
_IMPERSONAL = frozenset(_CLINICAL_TERMS.split())
# Words, codes such as P12, long numbers, and dates in digits. Short numbers are stages and counts.
_TOKENS = (r"[^\W\d_]{2,}", r"[^\W\d_]+\d{2,}", r"\d{4,}", r"\d+[-./]\d+[-./]\d+")
_FIRST_UNSPACED_LETTER = "\u0e00"  # From Thai on, scripts may put no space around a name.


class Identifiers:
    """The words of the patient and recording fields that may be a name, a code or a birth date.

    All count, wherever they stand: plain EDF has no subfields, and EDF+ writers often ignore them.
    """

    def __init__(self, patient: str, recording: str) -> None:
        recording = re.sub(r"^Startdate \S+", "", recording)
        self._words = _words(f"{patient} {recording}") - _IMPERSONAL
        self._unspaced = [word for word in self._words if word >= _FIRST_UNSPACED_LETTER]

    def occur_in(self, text: str) -> bool:
        words = _words(text)
        inside = any(name in word for name in self._unspaced for word in words)
        return inside or not self._words.isdisjoint(words)


def _words(text: str) -> set[str]:
    """Without case or accents, which a header in ASCII drops. `JoDoe` also gives `jo` and `doe`."""
    letters = unicodedata.normalize("NFKD", text)
    plain = "".join(each for each in letters if not unicodedata.combining(each))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", plain)
    return {word for token in _TOKENS for word in re.findall(token, f"{plain} {spaced}".casefold())}
