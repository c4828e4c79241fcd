"""Training one of our estimators and certifying it, as a task."""

from typing import Literal

from pydantic import PositiveInt

from pyverify.estimators.certification.result import Certification
from pyverify.studies.ceilings import NoiseTask


class NetworkTask(NoiseTask):
    """`pyverify.train`, then `pyverify.certify` on maps that the training never saw.

    Attributes:
        loss, steps, width: The ResNet's.
        count: The number of noise maps that certify it.
    """

    kind: Literal["network"] = "network"
    estimator: Literal["resnet", "score"]
    template: str = "extended"
    loss: Literal["plain", "corrected"] | None = None
    steps: PositiveInt | None = None
    width: PositiveInt | None = None
    cutout: PositiveInt | None = None
    count: PositiveInt | None = None
    amplitudes: str | None = None

    @property
    def shapes(self) -> tuple[str, ...]:
        """Its one template."""
        return (self.template,)

    def run(self, device: str | None = None) -> Certification:
        """The verdict on the trained estimator."""
        from pyverify.api.certify import certify
        from pyverify.api.train import train

        noise = self.resolved()
        estimator = train(
            self.estimator,
            noise,
            self.template,
            loss=self.loss,
            steps=self.steps,
            width=self.width,
            cutout=self.cutout,
            effort=self.effort,
            seed=self.seed,
            device=device,
        )
        return certify(
            estimator,
            noise,
            self.template,
            count=self.count,
            amplitudes=self.amplitudes,
            cutout=self.cutout,
            seed=self.seed,
            device=device,
        )
