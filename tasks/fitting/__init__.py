"""From training rows to a model that scores: splits, encoding, sampling and the learners."""
