"""One module for each likelihood: its statistics, its smoothing and its description."""

from fastnb.likelihoods.auto import Auto
from fastnb.likelihoods.base import Likelihood
from fastnb.likelihoods.bernoulli import Bernoulli, ColumnBernoulli
from fastnb.likelihoods.binned import Binned
from fastnb.likelihoods.categorical import Categorical, ColumnCategorical
from fastnb.likelihoods.complement import Complement
from fastnb.likelihoods.gaussian import ColumnGaussian, Gaussian
from fastnb.likelihoods.multinomial import ColumnMultinomial, Multinomial
from fastnb.likelihoods.poisson import Poisson
from fastnb.likelihoods.tokens import Tokens

# The likelihoods that `MixedNB` can assign to a column. All of them skip missing values.
LIKELIHOODS: dict[str, type[Likelihood]] = {
    "auto": Auto,
    "bernoulli": ColumnBernoulli,
    "binned": Binned,
    "categorical": ColumnCategorical,
    "gaussian": ColumnGaussian,
    "multinomial": ColumnMultinomial,
    "poisson": Poisson,
    "tokens": Tokens,
}

DROP_IN_LIKELIHOODS: dict[str, type[Likelihood]] = {
    "BernoulliNB": Bernoulli,
    "CategoricalNB": Categorical,
    "ComplementNB": Complement,
    "GaussianNB": Gaussian,
    "MultinomialNB": Multinomial,
}
