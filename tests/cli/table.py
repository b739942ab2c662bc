"""The table that the commands are tried on."""

import numpy as np
import pandas as pd

from tests.helpers import blobs

X, Y = blobs(300, 4)
TABLE = pd.DataFrame(1000 * X + 4 * 1000 * np.eye(4)[Y], columns=list("abcd"))
TABLE.insert(1, "kind", np.array(["ant", "bee", "cat"])[Y])
