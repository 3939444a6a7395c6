"""What the four stages have in common."""

from collections.abc import Callable, Mapping
from inspect import unwrap
from types import MappingProxyType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple, cast, get_type_hints

from numpy.typing import NDArray

from subnyq.pipeline.settings import Settings

STAGES = ("sensor", "classifier", "controller", "decoder")

NONE: Mapping[str, Any] = MappingProxyType({})


class Stage:
    """A capability is a subclass of a stage, which other stages ask for in `needs`."""

    capability: ClassVar[str] = ""
    """Ends the sentence "... needs a sensor that"."""

    columns: Mapping[str, float | str] = NONE
    """What a classifier or decoder adds to each window, with the value for none."""

    events: Mapping[str, tuple[str, ...]] = NONE
    """The tables that a classifier or decoder adds, with their columns. The first is a time."""


class Outputs(NamedTuple):
    """Values for a stage's `columns` and `events`.

    An event's columns that end in `_s` are times from the start of the first window concerned.
    """

    columns: Mapping[str, NDArray[Any]] = NONE
    events: Mapping[str, Mapping[str, NDArray[Any]]] = NONE


class StageSettings(Settings):
    """One kind of stage: the keys of its recipe table, and how to `build` it.

    A key of type `Path` is a file beside the recipe. Only `fit` may read it: a model holds the
    file's name, and what `fit` returns.

    A kind may have these methods too, which the layers above look for:

    - `fit(job)` learns, and returns weights by stage: a classifier may learn the sensor's too.
    - `extend(job)` trains a classifier further once it is scored, with the held-out data too.
    - `refit(course)` goes on from a classifier's weights, and returns new ones likewise.
    - `build_integer(sensor, weights)` returns a classifier in the arithmetic of the C.
    - `c_form(model)` and `onnx_form(model)` describe its exports.
    """

    kind: str

    needs: ClassVar[Mapping[str, type[Stage]]] = NONE
    """The capabilities that other stages must have, by stage."""

    trains_with: ClassVar[tuple[str, ...]] = ()
    """Modules that `fit` imports, so that their lack shows before any data is read."""

    @classmethod
    def builds(cls) -> type | None:
        """Return the class that `build` is annotated to return, if it names one."""
        build = unwrap(getattr(cls, "build"))  # noqa: B009
        # The arguments' types may be imported for type checkers only.
        returns = SimpleNamespace(__annotations__={"class": build.__annotations__.get("return")})
        try:
            built = get_type_hints(returns, build.__globals__)["class"]
        except NameError:
            return None
        return built if isinstance(built, type) and built is not type(None) else None

    @classmethod
    def provides(cls, capability: type[Stage]) -> bool:
        return issubclass(cls.builds() or object, capability)

    def check(self, recipe: Any) -> None:
        """Raise ValueError for a recipe that would otherwise fail only after training."""


def require[Capability](stage: object, capability: Callable[..., Capability]) -> Capability:
    """Return a stage as the capability that `needs` has already asked for."""
    if not isinstance(stage, cast(type, capability)):
        raise TypeError(f"{type(stage).__name__} is no {capability.__name__}; list that in needs")
    return cast(Capability, stage)
