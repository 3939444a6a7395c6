"""The figures that the paper's text gives, on its private data, split at random."""

ACCURACY = {"CL-SVM": 94, "CL-CNN + REC": 93, "ResL-DLSI": 90, "ResL-LRSDL": 90}
ACCURACY |= dict.fromkeys(["CL-TDDL + REC", "TS-CAR"], 94)
PRD = dict.fromkeys(["CL-CNN + REC", "ResL-DLSI", "CL-TDDL + REC", "TS-CAR"], 7)

WARM_STEPS = 25
COLD_STEPS = 40
RESIDUAL_ATOMS = 200

AF_SHARES = 0.1, 0.2, 0.3, 0.4, 0.5
SAVING = {"CL-CNN + REC": 2.25, "ResL-DLSI": 2.37}
