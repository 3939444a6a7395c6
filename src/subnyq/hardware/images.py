"""The text files that the test bench reads."""

from subnyq.hardware.fixed_point import Words
from subnyq.hardware.program import Program
from subnyq.hardware.reference import EngineOutput


def memory_images(program: Program) -> str:
    """All banks, one configuration write a line, as `$readmemh` reads them."""
    widths = program.design.write_fields
    lines = []
    for bank, address, word in program.writes():
        place = bank << widths["address"] | address
        write = place << widths["word"] | _unsigned(word, widths["word"])
        lines.append(_hexadecimal(write, sum(widths.values())))
    return "\n".join(lines) + "\n"


def vectors(program: Program, inputs: Words, outcome: EngineOutput) -> str:
    """One window a line: task, label, flag, two cycle counts, then the words in and out."""
    bits = program.design.data.bits
    lines = []
    for row, label, flagged, coefficients, *cycles in zip(inputs, *outcome, strict=True):
        words = row.tolist() + (coefficients.tolist() if flagged else [])
        counts = [str(int(each)) for each in (program.task, label, flagged, *cycles)]
        lines.append(" ".join(counts + [_hexadecimal(word, bits) for word in words]))
    return "\n".join(lines) + "\n"


def _unsigned(word: int, bits: int) -> int:
    return word & ((1 << bits) - 1)


def _hexadecimal(word: int, bits: int) -> str:
    return f"{_unsigned(word, bits):0{-(-bits // 4)}x}"
