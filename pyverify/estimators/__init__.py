"""Our own estimators, the bench on which any estimator is tried, and its certification."""
