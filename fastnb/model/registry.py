"""The spec class of each estimator, by the estimator's name."""

from fastnb.likelihoods import DROP_IN_LIKELIHOODS
from fastnb.model.mixed import MixedSpec
from fastnb.model.spec import ModelSpec
from fastnb.model.text import TextSpec
from fastnb.model.weighted import WeightedSpec

SPECS: dict[str, type[ModelSpec]] = {
    **dict.fromkeys(DROP_IN_LIKELIHOODS, ModelSpec),
    "MixedNB": MixedSpec,
    "WeightedNB": WeightedSpec,
    "TextNB": TextSpec,
}
