"""The capability of classifiers and decoders that the Verilog engine can stand in for."""

from subnyq.arrays import Floats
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
