"""The gateway: reassembly, labelling and reconstruction, over one explicit state."""

from subnyq.pipeline.gateway.gateway import Gateway
from subnyq.pipeline.gateway.state import Reconstruct

__all__ = ["Gateway", "Reconstruct"]
