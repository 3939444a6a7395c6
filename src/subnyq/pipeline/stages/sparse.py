"""The capability of classifiers and decoders that the Verilog engine can stand in for."""

from abc import abstractmethod

from subnyq.arrays import Floats
from subnyq.pipeline.measurements import Measurements
from subnyq.pipeline.stages.classifier import Classifier
from subnyq.pipeline.stages.linear import ProjectionSensor
from subnyq.pipeline.stages.stage import Stage
from subnyq.sparse import Fista


class SparseCoder(Stage):
    capability = "finds a sparse code by FISTA"

    transform: Floats | None = None
    """For a decoder: what turns the classifier's code into a warm start."""

    def __init__(
        self, sensor: ProjectionSensor, dictionary: Floats, penalty: float, steps: int
    ) -> None:
        self.sensor, self.dictionary, self.steps = sensor, dictionary, steps
        self.solver = Fista(dictionary @ sensor.centred_matrix.T, penalty)


class CodeClassifier(Classifier, SparseCoder):
    capability = "decides from sparse codes alone"

    @abstractmethod
    def judge(self, measurements: Measurements, codes: Floats) -> Floats:
        """Return the probabilities of a whole recording's windows, from codes found elsewhere."""
