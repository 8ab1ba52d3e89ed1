"""Use the op as a physics for deepinv's solvers. It needs `pip install deepinv`."""

import deepinv
import torch
from skimage.data import astronaut
from torch import Tensor

from rgbw_isp import CFA, Demosaicer, Mosaic, cpsnr

SIGMA = 0.03


class MosaicPhysics(deepinv.physics.LinearPhysics):
    """Any CFA as a linear operator with an exact adjoint."""

    def __init__(self, cfa: CFA | str, sigma: float) -> None:
        super().__init__(noise_model=deepinv.physics.GaussianNoise(sigma))
        self.mosaic = Mosaic(cfa)

    def A(self, x: Tensor, **kwargs: object) -> Tensor:
        return self.mosaic(x)

    def A_adjoint(self, y: Tensor, **kwargs: object) -> Tensor:
        return self.mosaic.adjoint(y)


def main() -> None:
    torch.manual_seed(0)
    truth = torch.from_numpy(astronaut()[60:188, 160:288]).permute(2, 0, 1)[None] / 255
    physics = MosaicPhysics("kodak", SIGMA)
    raw = physics(truth)
    print(f"error of the adjoint: {abs(physics.adjointness_test(truth)):.1e}")

    solver = deepinv.optim.PGD(
        data_fidelity=deepinv.optim.L2(),
        prior=deepinv.optim.TVPrior(n_it_max=10),
        lambda_reg=0.02,
        stepsize=1.5,
        max_iter=100,
        custom_init=lambda raw, physics: raw.expand(-1, 3, -1, -1),
    )
    results = {
        "least squares": physics.A_dagger(raw),
        "deepinv's total variation": solver(raw, physics),
        "Demosaicer": Demosaicer("kodak", noise=SIGMA)(raw),
    }
    for name, rgb in results.items():
        print(f"{name}: {cpsnr(truth, rgb):.2f} dB")


if __name__ == "__main__":
    main()
