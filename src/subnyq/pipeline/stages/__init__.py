"""The four stage protocols, and their capabilities: all that a method or a plug-in builds on."""

from subnyq.pipeline.measurements import DEAD, MISSING, Measurements
from subnyq.pipeline.settings import Share, Signal, Weights
from subnyq.pipeline.stages.classifier import (
    CausalClassifier,
    Classifier,
    ClassifierSettings,
    Decisions,
    State,
)
from subnyq.pipeline.stages.controller import Choices, Controller, ControllerSettings, Counters
from subnyq.pipeline.stages.decoder import Decoder, DecoderSettings
from subnyq.pipeline.stages.forms import CForm, OnnxForm
from subnyq.pipeline.stages.linear import CoarseEstimator, LinearSensor, ProjectionSensor
from subnyq.pipeline.stages.sampling import SamplingSensor
from subnyq.pipeline.stages.sensor import Level, RefinableSensor, RowGroups, Sensor, SensorSettings
from subnyq.pipeline.stages.sparse import CodeClassifier, SparseCoder
from subnyq.pipeline.stages.stage import Outputs, require

__all__ = [
    "DEAD",
    "MISSING",
    "CForm",
    "CausalClassifier",
    "Choices",
    "Classifier",
    "ClassifierSettings",
    "CoarseEstimator",
    "CodeClassifier",
    "Controller",
    "ControllerSettings",
    "Counters",
    "Decisions",
    "Decoder",
    "DecoderSettings",
    "Level",
    "LinearSensor",
    "Measurements",
    "OnnxForm",
    "Outputs",
    "ProjectionSensor",
    "RefinableSensor",
    "RowGroups",
    "SamplingSensor",
    "Sensor",
    "SensorSettings",
    "Share",
    "Signal",
    "SparseCoder",
    "State",
    "Weights",
    "require",
]
