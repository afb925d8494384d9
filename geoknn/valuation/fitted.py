"""Everything that fitting a valuer produces."""

from dataclasses import dataclass

from geoknn.valuation.intake.preparation import Intake
from geoknn.valuation.model import Model


@dataclass(frozen=True)
class Fitted:
    intake: Intake
    model: Model
