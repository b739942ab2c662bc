"""Classify documents by their words. The network reads only the words that a document has."""

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import make_pipeline

import clnn

TOPICS = {
    "cooking": "oven flour simmer garlic recipe butter onion bake",
    "sailing": "mast harbour keel anchor tide rudder knot wind",
    "music": "chord tempo violin melody concert scale choir piano",
}
random = np.random.default_rng(0)
topics = random.choice(list(TOPICS), 1500)
documents = [
    " ".join(
        [*random.choice(TOPICS[topic].split(), 3), *(f"word{n}" for n in random.zipf(1.3, 30))]
    )
    for topic in topics
]

# With lazy updates, a step moves only the weights of the words in its batch.
network = clnn.MLPClassifier(
    32, lazy_updates=True, learning_rate_init=0.01, early_stopping=True, random_state=0
)
model = make_pipeline(HashingVectorizer(n_features=2**16), network)
model.fit(documents[:1200], topics[:1200])
print(f"Accuracy on new documents: {model.score(documents[1200:], topics[1200:]):.0%}")
print(model.predict(["Drop the anchor before the tide turns", "Simmer the onion in butter"]))
