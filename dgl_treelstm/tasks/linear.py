"""The linear model beside a network: TF-IDF of a tree's terms, and a linear SVM or a ridge regression.

On few trees, or where single tokens decide, it beats any network. Mixing the two loses to neither.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from ..native.jit import kernel
from .encoding.examples import Batch, Examples
from .encoding.terms import Terms, count_terms, is_structural, scaled, tfidf

_ARRAYS = "terms", "factors", "weights", "bias"
_MOST_WEIGHTS = 20_000_000
# The most multiplications in one pass of the solver over all classes. Past it there is no linear model.
_MOST_WORK, _WORK_PER_ROW = 1_000_000_000, 30
# A gain in log-likelihood that validation can show by chance.
_CHANCE_GAIN = 3.0
# Settings are tried on this many held-out trees, or on five folds, as far as this much work allows.
_HELD_OUT, _FOLDS, _SEARCH_WORK = 1_500, 5, 400_000_000


class _Setting(NamedTuple):
    structure: float = 0.0  # the weight of the pairs of labels
    tfidf: bool = True
    strength: float = 1.0  # the inverse of the penalty


@dataclass(eq=False)
class LinearModel:
    terms: np.ndarray  # sorted
    factors: np.ndarray  # per term
    weights: np.ndarray  # (terms, outputs), already multiplied by `share`
    bias: np.ndarray
    share: float  # of the mixed scores
    tfidf: bool  # or else plain counts

    def scores(self, batch: Batch, paired: bool) -> np.ndarray:
        counts = count_terms(*Terms.of(batch, paired), self.terms)
        return _scores(*counts, self.factors, self.tfidf, self.weights, self.bias)

    def tensors(self) -> dict[str, torch.Tensor]:
        return {f"linear.{name}": torch.from_numpy(getattr(self, name)) for name in _ARRAYS}

    @classmethod
    def taken_from(cls, tensors: dict[str, torch.Tensor], share: float, tfidf: bool) -> "LinearModel":
        terms, factors, weights, bias = (tensors.pop(f"linear.{name}").numpy() for name in _ARRAYS)
        if terms.ndim != 1 or factors.shape != terms.shape or weights.shape != (*terms.shape, *bias.shape):
            raise ValueError("the linear model needs a weight for each term and output")
        return cls(terms, factors, weights, bias, share, bool(tfidf))


def fit_linear(
    training: Examples,
    validation: Examples | None,
    network_scores: Callable[[Examples], np.ndarray],
    outputs: int,
    refit: bool,
) -> LinearModel | None:
    """The linear model to mix with a network, if it helps. With `refit`, it learns from `validation` too."""
    sets = [examples.whole for examples in (training, validation) if examples]
    bags = [Terms.of(batch, training.paired) for batch in sets]
    terms, uses = np.unique(np.concatenate([bag.hashes for bag in bags[: 1 + refit]]), return_counts=True)
    terms = np.sort(terms[np.argsort(-uses, kind="stable")[: _MOST_WEIGHTS // outputs]])
    counts = sparse.vstack([bag.counts(terms) for bag in bags], "csr")
    work = (counts.nnz + _WORK_PER_ROW * counts.shape[0]) * outputs
    if not counts.nnz or work > _MOST_WORK:
        return None
    targets = np.concatenate([batch.targets for batch in sets])
    weights = np.concatenate(
        [np.ones(len(batch.targets)) if batch.weights is None else batch.weights for batch in sets]
    )
    problem = (_Classes if targets.dtype.kind == "i" else _Numbers)(targets, weights, outputs)
    held = np.arange(len(targets)) >= len(training)
    learned = ~held | refit
    holders = np.bincount(counts[learned].indices, minlength=len(terms))
    idf = 1 + np.log((1 + learned.sum()) / (1 + holders))

    folds = _folds(held, learned, work)
    rows = np.concatenate([np.flatnonzero(fold) for fold in folds])

    def factors(setting: _Setting) -> np.ndarray:
        structure = np.where(is_structural(terms), setting.structure, 1)
        return (structure * (idf if setting.tfidf else 1)).astype(np.float32)

    @cache
    def trial(setting: _Setting) -> tuple[float, np.ndarray]:
        """The gain, and the scores of the held-out rows."""
        matrix, parts = _weighted(counts, factors(setting), setting.tfidf), []
        for fold in folds:
            slopes, bias = problem.solve(matrix, learned & ~fold, setting.strength)
            parts.append(matrix[fold] @ slopes + bias)
        gain = problem.gain(scores := np.concatenate(parts), rows)
        return gain, gain * scores

    best = _Setting()
    for name, values in problem.search.items():
        candidates = (best._replace(**{name: value}) for value in values)
        best = min(candidates, key=lambda setting: problem.loss(trial(setting)[1], rows))
    gain, scores = trial(best)
    if validation is None:
        # Nothing is known of the network, so the linear model gets up to half, as far as it beats a guess.
        share = round(0.5 * max(0, 1 - problem.error_left(scores, rows)), 2)
    else:
        share = _share(problem, scores[: held.sum()], network_scores(validation), np.flatnonzero(held))
    if not share:
        return None
    slopes, bias = problem.solve(_weighted(counts, factors(best), best.tfidf), learned, best.strength)
    used = factors(best) > 0
    slopes, bias = (np.ascontiguousarray(share * gain * part, np.float32) for part in (slopes[used], bias))
    return LinearModel(terms[used], factors(best)[used], slopes, bias, share, best.tfidf)


def _folds(held: np.ndarray, learned: np.ndarray, work: int) -> list[np.ndarray]:
    """Masks of held-out examples. The network's validation set comes first."""
    folds = [held] if held.any() else []
    numbers = np.random.default_rng(0).permutation(len(held)) % _FOLDS
    for number in range(_FOLDS):
        if folds and (
            sum(fold.sum() for fold in folds) >= _HELD_OUT or 5 * work * (len(folds) + 1) > _SEARCH_WORK
        ):
            break
        folds.append((numbers == number) & ~held)
    return folds


def _share(problem: Any, linear: np.ndarray, network: np.ndarray, rows: np.ndarray) -> float:
    """The linear model's share of the scores. A small validation set moves it little from an even mix."""
    shares = np.linspace(0, 0.95, 20)
    totals = len(rows) * np.array(
        [problem.loss(share * linear + (1 - share) * network, rows) for share in shares]
    )
    totals -= totals.min()
    # Where one model is plainly the better, the other must prove that it adds something.
    for better, worse in (0, -1), (-1, 0):
        if totals[better] < _CHANCE_GAIN < totals[worse] - totals[better]:
            return float(shares[better])
    share = np.average(shares, weights=np.exp(-totals))
    return round(float(share), 2)


@dataclass
class _Numbers:
    # Settled in this order. A number may be a sum over the nodes, which plain counts give exactly.
    search: ClassVar[dict[str, Any]] = {
        "structure": (0, 0.5, 1),
        "tfidf": (True, False),
        "strength": (0.2, 1, 8),
    }

    targets: np.ndarray
    weights: np.ndarray
    outputs: int

    def solve(self, matrix: Any, rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        if not rows.any():
            return np.zeros((matrix.shape[1], self.outputs)), np.zeros(self.outputs)
        ridge = Ridge(0.5 / strength).fit(matrix[rows], self.targets[rows], self.weights[rows])
        return ridge.coef_.reshape(self.outputs, -1).T, np.reshape(ridge.intercept_, self.outputs)

    def gain(self, scores: np.ndarray, rows: np.ndarray) -> float:
        return 1.0

    def error_left(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """The scores' error, as a share of a blind guess's."""
        return float(np.exp(self.loss(scores, rows) - self.loss(np.zeros_like(scores), rows)))

    def loss(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """The mean negative log-likelihood, but for a constant, of errors with a Laplace distribution."""
        errors = abs(scores - self.targets[rows].reshape(scores.shape)).mean(1)
        return float(np.log(1e-9 + np.average(errors, weights=self.weights[rows] + 1e-12)))


class _Classes(_Numbers):
    search: ClassVar[dict[str, Any]] = _Numbers.search | {"tfidf": (True,)}

    def error_left(self, scores: np.ndarray, rows: np.ndarray) -> float:
        return 0.0  # Useless margins get a small gain, and then do no harm.

    def solve(self, matrix: Any, rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        rows = rows & (self.targets >= 0) & (self.weights > 0)
        coefficients, bias = (
            np.zeros((matrix.shape[1], self.outputs), np.float32),
            np.full(self.outputs, -1.0),
        )
        if len(present := np.unique(self.targets[rows])) < 2:
            return coefficients, np.zeros(self.outputs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            svm = LinearSVC(C=strength, dual=True, tol=0.1, max_iter=100, random_state=0)
            svm.fit(matrix[rows], self.targets[rows], self.weights[rows])
        signs = np.array([-1, 1]) if len(present) == 2 else 1  # Two classes share one margin.
        coefficients[:, present], bias[present] = svm.coef_.T * signs, svm.intercept_ * signs
        return coefficients, bias

    def gain(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """The factor that turns margins into log-probabilities. Few trees keep it near its usual size."""

        def penalised(log_gain: float) -> float:
            return len(rows) * self.loss(np.exp(log_gain) * scores, rows) + (log_gain - 1) ** 2

        return float(np.exp(minimize_scalar(penalised, bounds=(-4, 3), options={"xatol": 0.02}).x))

    def loss(self, scores: np.ndarray, rows: np.ndarray) -> float:
        targets = self.targets[rows]
        likelihoods = log_softmax(scores, 1)[np.arange(len(rows)), targets.clip(0)]
        return float(-np.average(likelihoods, weights=self.weights[rows] * (targets >= 0) + 1e-12))


def _weighted(counts: sparse.csr_array, factors: np.ndarray, is_tfidf: bool) -> sparse.csr_array:
    return (tfidf if is_tfidf else scaled)(counts.astype(np.float64), factors)


@kernel
def _scores(
    starts: np.ndarray, columns: np.ndarray, counts: np.ndarray, factors: np.ndarray, tfidf: bool,
    weights: np.ndarray, bias: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """`_weighted(...) @ weights + bias`, without the cost of building a sparse matrix for one tree."""
    scores = np.empty((len(starts) - 1, len(bias)), np.float32)
    for example in range(len(scores)):
        squares = 1e-30
        for output in range(len(bias)):
            scores[example, output] = 0
        for item in range(starts[example], starts[example + 1]):
            value = (1 + np.log(counts[item]) if tfidf else counts[item]) * factors[columns[item]]
            squares += value * value
            for output in range(len(bias)):
                scores[example, output] += value * weights[columns[item], output]
        length = np.sqrt(squares) if tfidf else 1.0
        for output in range(len(bias)):
            scores[example, output] = scores[example, output] / length + bias[output]
    return scores
