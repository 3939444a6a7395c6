"""What all the methods share, and the paper's own two stages."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx

from subnyq.sparse import Fista


class Step(NamedTuple):
    """A classifier or a decoder: a function of sensed windows, and its multiplications a window.

    A classifier returns every window's label, and a decoder the AF windows' signals.
    """

    run: Callable
    multiplications: int


class Method(NamedTuple):
    classifier: Step
    decoder: Step | None = None


def fista_multiplications(atoms, measurements, steps):
    """One projection, then a product with the Gram matrix and a momentum term each step."""
    return atoms * measurements + steps * (atoms**2 + atoms)


def dictionary_classifier(model):
    """CL-TDDL."""
    settings, weights = model.recipe.classifier, model.weights["classifier"]
    coding = fista_multiplications(settings.atoms, model.sensor.width, settings.steps)

    def run(sensed):
        return model.classifier.classify(sensed.measurements).probabilities.argmax(axis=1)

    return Step(run, coding + weights["coefficients"].size)


def context_multiplications(model):
    """Stage one of `tscar-af` and its head, from the stored layers and their strides."""
    settings, weights = model.recipe.classifier, model.weights["classifier"]
    graph = onnx.load_from_string(weights["network.onnx"].tobytes()).graph
    sizes = {each.name: np.prod(each.dims) for each in graph.initializer}
    layers = [node for node in graph.node if node.op_type == "Conv"]
    strides = [onnx.helper.get_node_attr_value(each, "strides")[-1] for each in layers]
    outputs = np.prod(strides) // np.cumprod(strides)  # the last layer has one a window
    network = outputs @ [sizes[each.input[1]] for each in layers]
    # Each cell is scaled twice and has a baseline, and three pools each divide their sums.
    around = weights["readout"].size + 3 * settings.cells + 3 * settings.width
    return int(
        fista_multiplications(settings.atoms, model.sensor.width, settings.steps) + around + network
    )


def dictionary_decoder(model, steps, *, warm):
    """CAR if warm, and REC if not."""
    settings, weights = model.recipe.decoder, model.weights["decoder"]
    dictionary, transform = weights["dictionary"], weights["transform"]
    solver = Fista(dictionary @ model.sensor.centred_matrix.T, settings.penalty)

    def run(sensed):
        start = None
        if warm:
            measurements = sensed.measurements[np.flatnonzero(sensed.af)]
            start = model.classifier.classify(measurements).codes @ transform
        return solver.solve(sensed.rows[sensed.af], steps=steps, start=start) @ dictionary

    coding = fista_multiplications(settings.atoms, model.sensor.width, steps)
    return Step(run, warm * transform.size + coding + dictionary.size)
