"""How well a rule does on distributions that are known."""

from jaxbayes.evaluation.losses import LossEstimate, bayes_error, expected_loss

__all__ = ["LossEstimate", "bayes_error", "expected_loss"]
