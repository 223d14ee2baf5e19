"""The terms that likelihoods finalize to, and the scorer that sums them."""
