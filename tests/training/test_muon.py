import pytest

torch = pytest.importorskip("torch", reason="training networks needs the train extra")

from subnyq.training.muon import Muon  # noqa: E402


def test_convolutions_move_as_their_matrices_do_under_pytorchs_muon():
    generator = torch.Generator().manual_seed(0)
    shapes = [(8, 6, 1, 3), (8, 6, 1, 3), (24, 4, 1, 1)]
    starts = [torch.randn(shape, generator=generator) for shape in shapes]
    kernels = [start.clone(memory_format=torch.channels_last) for start in starts]
    matrices = [start.flatten(1).clone() for start in starts]
    ours = Muon(kernels, lr=0.05, weight_decay=0.1)
    theirs = torch.optim.Muon(matrices, lr=0.05, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(10):
        for kernel, matrix in zip(kernels, matrices, strict=True):
            kernel.grad = torch.randn(kernel.shape, generator=generator)
            matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    for start, kernel, matrix in zip(starts, kernels, matrices, strict=True):
        # What is left is the rounding of bfloat16.
        assert (kernel.flatten(1) - matrix).norm() < 0.03 * (kernel - start).norm()
