from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxbayes.sklearn as ours

ESTIMATORS = [getattr(ours, name)() for name in ours.__all__ if name[0].isupper()]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)
