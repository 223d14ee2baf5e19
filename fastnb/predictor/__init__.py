"""`Predictor`: a finalized model for services and compiled loops."""

from fastnb.predictor.predictor import Predictor

__all__ = ["Predictor"]
