"""From an estimator's answers on injected sources to a verdict."""
