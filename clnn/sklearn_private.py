"""All that clnn takes from scikit-learn's private modules, which any release of it may move.

The constraints give bad parameters scikit-learn's own messages and error class. `arff` is its
copy of liac-arff, which it keeps up; the original can take exponential time on a bad header.
"""

from sklearn.externals import _arff as arff
from sklearn.utils._param_validation import (
    Interval,
    Options,
    StrOptions,
    validate_parameter_constraints,
)

__all__ = ["Interval", "Options", "StrOptions", "arff", "validate_parameter_constraints"]
