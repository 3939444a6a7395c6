"""A simulated radio between a node and a gateway."""

from dataclasses import dataclass, field

import numpy as np

from subnyq.link.frames import Frame
from subnyq.link.reader import FrameReader
from subnyq.results.collect import collect


@dataclass
class Radio:
    """Loses, repeats and delays packets, each way. It keeps what the gateway was given."""

    seed: int = 0
    loss: float = 0
    repeats: float = 0
    delay: int = 0  # the most packets that overtake one
    outage_s: tuple[float, float] = (0, 0)
    is_one_way: bool = False
    heard: list[bytes] = field(default_factory=list)

    def __post_init__(self):
        self._random = np.random.default_rng(self.seed)

    def copies(self, time_s):
        fate = self._random.random()
        is_lost = fate < self.loss or self.outage_s[0] <= time_s < self.outage_s[1]
        return 0 if is_lost else 1 + (fate > 1 - self.repeats)

    def carry(self, gateway, sessions, finish=True):
        """Run (node, samples) one after the other, each second by second. Yield the updates."""
        flying, time_s = [], 0

        def deliver(node, packets, *, drain=False):
            for packet in packets:
                for _ in range(self.copies(time_s)):
                    flying.insert(len(flying) - self._random.integers(len(flying) + 1), packet)
                while len(flying) > self.delay * (not drain):
                    yield from hand_over(node)

        def hand_over(node):
            self.heard.append(flying.pop(0))
            yield (update := gateway.receive(self.heard[-1]))
            node.receive(update.reply * self.copies(time_s) * (not self.is_one_way))

        for node, samples in sessions:
            for second in np.array_split(samples, range(256, len(samples), 256)):
                time_s += 1
                yield from deliver(node, node.push(second))
                if flying and self._random.random() < 0.25:
                    yield from hand_over(node)
        for _ in range(8 * finish):  # the gateway's clock goes on after the node's has stopped
            yield from deliver(node, node.finish(), drain=True)
            while flying:
                yield from hand_over(node)
            time_s += 8
            node.receive(gateway.tick(time_s).reply * self.copies(time_s) * (not self.is_one_way))
        yield gateway.finish()

    def run(self, model, samples, **node):
        return self.run_sessions(model, [(model.node(**node), samples)])

    def run_sessions(self, model, sessions):
        gateway = model.gateway()
        return collect(model, gateway, self.carry(gateway, sessions))


def received(model, packets):
    """Return the result of a live gateway that is given these packets."""
    gateway = model.gateway()
    return collect(model, gateway, [gateway.receive(b"".join(packets)), gateway.finish()])


def stored(model, packets, folder):
    """Return the result of a file that holds these packets."""
    (folder / "stored.snq").write_bytes(b"".join(packets))
    return model.run(folder / "stored.snq")


def parse(model, packet):
    """Return the frame that fills this packet, if one does."""
    items = FrameReader(model.sensing_key, 5000).read(packet)
    return next((item for item in items if isinstance(item, Frame)), None)
