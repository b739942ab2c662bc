"""`make bench`: the toolkit beside its peers, against the bars and aims that it is held to."""
