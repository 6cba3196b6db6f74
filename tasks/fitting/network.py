"""A small neural network whose cost does not grow with the number of negatives."""

import io
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

Singles = NDArray[np.float32]

BATCH = 128
MIN_POSITIVES = 32  # in each batch
WARM_UP = 30  # batches


class Network:
    """Layers of rectified units, trained by Adam on batches in which positives are common.

    `decay` penalizes every weight, and `sparsity` every input as a whole. Both count for less as the
    positives grow in number. Inputs should be on a scale near 1.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (128, 64),
        batches: int = 1500,
        learning_rate: float = 0.004,
        decay: float = 0.05,
        sparsity: float = 0.5,
        random_state: int = 0,
    ) -> None:
        if not all(isinstance(size, int) and size > 0 for size in (*hidden, batches)):
            raise ValueError("`batches` and each size in `hidden` must be a whole number above 0.")
        if not (learning_rate > 0 and decay >= 0 and sparsity >= 0):
            raise ValueError("`learning_rate` must be above 0, and `decay` and `sparsity` at least 0.")
        self.hidden, self.batches, self.learning_rate = hidden, batches, learning_rate
        self.decay, self.sparsity, self.random_state = decay, sparsity, random_state

    def fit(self, X: NDArray[Any], y: NDArray[Any], sample_weight: NDArray[Any] | None = None) -> Self:
        random, X = np.random.RandomState(self.random_state), np.asarray(X, np.float32)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        prior = np.average(y, weights=weights)
        positives = int(np.clip(BATCH * prior, MIN_POSITIVES, BATCH - MIN_POSITIVES))
        targets = (np.arange(BATCH) < positives).astype(np.float32)[:, None]
        batches = np.hstack(
            [
                random.choice(len(y), (self.batches, count), p=shares / shares.sum())
                for shares, count in ((weights * y, positives), (weights * (1 - y), BATCH - positives))
            ]
        )

        # All parameters lie in one vector, so that a step takes few calls. A layer's last row is its bias.
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise([X.shape[1], *self.hidden, 1])]
        values, slopes, decays, mean, square = np.zeros((5, sum(map(np.prod, shapes))), np.float32)
        self.layers_, gradients = _layers(values, shapes), _layers(slopes, shapes)
        for layer, decay in zip(self.layers_, _layers(decays, shapes), strict=True):
            layer[:-1] = random.normal(size=layer[:-1].shape) / np.sqrt(sum(layer.shape)) * bool(self.hidden)
            decay[:-1] = self.decay / y.sum()
        first, last, sparsity = self.layers_[0][:-1], self.layers_[-1], float(self.sparsity / y.sum())
        last[-1] = logit(positives / BATCH)

        for step, batch in enumerate(batches):
            self._backward(X[batch], targets, gradients)
            slopes += decays * values
            gradients[0][:-1] += first * (sparsity / (np.linalg.norm(first, axis=1, keepdims=True) + 1e-3))
            mean += 0.1 * (slopes - mean)
            square += 0.02 * (slopes * slopes - square)
            rate = self.learning_rate * min((step + 1) / WARM_UP, 1 - step / self.batches)
            values -= rate * mean / (np.sqrt(square) + 1e-6)
        last[-1] += logit(prior) - logit(positives / BATCH)
        return self

    def predict_proba(self, X: NDArray[Any]) -> NDArray[np.float64]:
        # Worked in double precision and then rounded, or a score would hang on its batch and on the threads.
        positive = expit(self._forward(np.asarray(X, np.float64))[-1].astype(np.float32), dtype=np.float64)
        return np.hstack([1 - positive, positive])

    def save_model(self, path: str) -> None:
        np.savez(path, *self.layers_)

    def load_model(self, content: bytes) -> None:
        self.layers_ = list(np.load(io.BytesIO(content)).values())

    def _forward(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Each layer's input, and then the log-odds."""
        signals = [rows]
        for layer in self.layers_:
            output = signals[-1] @ layer[:-1] + layer[-1]
            signals.append(output if layer is self.layers_[-1] else np.maximum(output, 0, out=output))
        return signals

    def _backward(self, rows: Singles, targets: Singles, gradients: list[Singles]) -> None:
        """Fills `gradients` with those of the rows' mean log loss."""
        *inputs, log_odds = self._forward(rows)
        error = (expit(log_odds) - targets) / len(rows)
        for signal, layer, gradient in reversed(list(zip(inputs, self.layers_, gradients, strict=True))):
            np.matmul(signal.T, error, out=gradient[:-1])
            error.sum(axis=0, out=gradient[-1])
            if signal is not rows:
                error = (error @ layer[:-1].T) * (signal > 0)


class Linear(Network):
    """A logistic regression: a network with no hidden layer."""

    def __init__(
        self,
        batches: int = 500,
        learning_rate: float = 0.08,
        decay: float = 0.3,
        sparsity: float = 0.3,
        random_state: int = 0,
    ) -> None:
        super().__init__((), batches, learning_rate, decay, sparsity, random_state)


def _layers(vector: Singles, shapes: Sequence[tuple[int, int]]) -> list[Singles]:
    ends = np.cumsum([inputs * outputs for inputs, outputs in shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(vector, ends[:-1]), shapes, strict=True)]
