"""A vector for each tree, learned without labels, and the search for similar trees."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from sklearn.base import TransformerMixin

from ...checks import check_positive
from ...formats.vectors import write_vectors
from ...streams import PathLike, excerpt
from ...trees.forest import as_trees
from ...trees.tree import Tree
from ..dataset import Dataset
from ..encoding.encoder import TreeEncoder
from ..encoding.examples import Examples
from ..encoding.vectorizer import Shown
from ..estimator import TreeEstimator, Trees
from ..guard import Hidden, readable_fields
from ..network import TaskNetwork
from .matching import EmbedderNetwork, PairedExamples
from .search import Index, Neighbour
from .similarity import profiles

Self = TypeVar("Self", bound="TreeEmbedder")
# By default a run takes about this many steps, but no fewer and no more epochs than these.
_STEPS, _MIN_EPOCHS, _MAX_EPOCHS = 3000, 4, 100
_SCORED_TREES, _SCORED_NEIGHBOURS = 200, 10


@dataclass(kw_only=True, eq=False, repr=False)
class TreeEmbedder(TransformerMixin, TreeEstimator):
    """Learns a vector of length 1 for each tree, and finds similar trees."""

    verb = "embed"
    _embedding_scale = 1.0
    _score_metric = "recall"

    hidden_size: int = 128
    subwords: bool = False
    dropout: float = 0.0
    epochs: int | None = None  # type: ignore[assignment]
    batch_size: int = 64
    max_nodes: int = 50_000
    learning_rate: float = 6e-3
    validation_fraction: float = 0.0

    def fit(
        self: Self,
        X: Trees,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        parts: Mapping[str, str] | None = None,
    ) -> Self:
        """Train on the trees `X`, and index them for `similar`. `y` is ignored; `parts` is as in `index`."""
        trees, parts = as_trees(X), _checked_parts(parts)
        super().fit(trees, validation=validation)
        return self.index(trees, parts)

    def transform(self, X: Iterable[Tree]) -> np.ndarray:
        """A row for each tree. Trees that are alike lie at a small Euclidean distance."""
        return self._joined(X, self._scores, lambda: np.empty((0, self.settings_["hidden_size"]), np.float32))

    def fit_transform(self, X: Iterable[Tree], y: Any = None, **options: Any) -> np.ndarray:
        """`fit`, and the vectors that it indexed."""
        return self.fit(X, y, **options).index_.vectors.copy()

    def index(self: Self, X: Iterable[Tree], parts: Mapping[str, str] | None = None) -> Self:
        """Make these the trees that `similar` searches and `export` writes.

        Args:
            parts: for characters, the table from `read_sequences`. Results then show ⿱木林 for 森, and
                not its full expansion.
        """
        trees = self._dataset(as_trees(X), None, None).items
        self.index_ = Index.of(trees, self.transform(trees), _checked_parts(parts))
        return self

    def similar(self, query: str | Tree, k: int = 10, among: Iterable[str] | None = None) -> list[Neighbour]:
        """The `k` nearest indexed trees, nearest first.

        Args:
            query: a tree; the name of an indexed one, which is then left out; or a sequence such as ⿰日月.
            among: search only these names, or this string's characters. Unknown ones are passed over.
        """
        index = self._fitted_index()
        check_positive(k=k)
        if isinstance(query, str):
            if (row := index.row_of(query.strip())) is not None:
                return index.nearest(index.vectors[row], k, among, skip=row)
            query = index.spell(query, self.vectorizer_.vocabulary.tokens)
        if not isinstance(query, Tree):
            raise ValueError(f"a query must be a name, a sequence or a Tree, not {excerpt(query)}")
        return index.nearest(self.transform([query])[0], k, among)

    def export(self, path: PathLike) -> None:
        """Write the indexed trees' names and vectors in word2vec's text format."""
        index = self._fitted_index()
        write_vectors(path, index.names, index.vectors)

    def _fitted_index(self) -> Index:
        self._check_fitted()
        if not hasattr(self, "index_"):
            raise ValueError("no trees are indexed yet: call index(trees) first")
        return self.index_

    def _epochs(self, examples: Examples) -> int:
        steps = math.ceil(len(examples) / self.batch_size)
        return self.epochs or min(max(round(_STEPS / steps), _MIN_EPOCHS), _MAX_EPOCHS)

    def _with_targets(self, items: list[Any], y: list[Any] | None) -> tuple[list[Any], list[Any], str]:
        return self._preprocessed(items), [None] * len(items), "the trees' similarity"

    def _describe_targets(self) -> str:
        return f"vectors of {self.settings_['hidden_size']} numbers"

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        fields, hidden = readable_fields(dataset.items, self.fields, lambda name: None, {})
        return Shown(self.inputs != "features", self.inputs in ("auto", "all"), True, fields), hidden

    def _encode_targets(self, dataset: Dataset) -> None:
        return None

    def _training_examples(self, examples: Examples) -> Examples:
        return PairedExamples.of(examples)

    def _validation_metric(self, decisions: np.ndarray, examples: Examples, loss: float) -> float:
        return self._recall(decisions, examples)["recall"]

    def evaluate(self, X: Trees, y: Any = None, sample_weight: Any = None) -> dict[str, float]:
        """`recall`, the share of a tree's ten nearest vectors that are among its ten most similar trees."""
        self._check_fitted()
        examples = self._examples(self._dataset(as_trees(X), None, None))
        return self._recall(self._run(examples, self._scores), examples)

    def _head(self, encoder: TreeEncoder) -> TaskNetwork:
        return EmbedderNetwork(encoder, self.hidden_size)

    def _recall(self, outputs: np.ndarray, examples: Examples) -> dict[str, float]:
        """How well the vectors keep the trees' similarity, seen from evenly spaced trees."""
        trees, whole = examples.trees, examples.whole
        if len(trees) < 2:
            raise ValueError("an embedding is scored by comparing trees with each other: give at least two")
        table = profiles(whole.forest, whole.rows, whole.features)
        columns, k = table.T.tocsr(), min(_SCORED_NEIGHBOURS, len(trees) - 1)
        recalls, errors = [], []
        for row in range(0, len(trees), math.ceil(len(trees) / _SCORED_TREES)):
            similarity = np.delete((table[[row]] @ columns).toarray()[0], row)
            products = np.delete(outputs @ outputs[row], row)
            found = similarity[np.argpartition(products, -k)[-k:]]
            recalls.append(np.mean(found >= np.partition(similarity, -k)[-k]))
            errors.append(np.abs(products - similarity).mean())
        return {"recall": float(np.mean(recalls)), "mean_absolute_error": float(np.mean(errors))}

    def _saved_extras(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        index = self._fitted_index()
        fields = {name: getattr(index, name) for name in ("names", "sequences", "glyphs", "parts")}
        return {"index": fields}, {"index.vectors": torch.from_numpy(index.vectors)}

    def _restore_extras(self, header: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        index = Index(**header["index"], vectors=tensors.pop("index.vectors").numpy())
        size = len(index.names)
        if not index.rows or (len(index.sequences), *index.vectors.shape) != (size, size, self.hidden_size):
            raise ValueError("the index needs one sequence and one vector for each name")
        self.index_ = index


def _checked_parts(parts: Mapping[str, str] | None) -> Mapping[str, str]:
    if parts is not None and not isinstance(parts, Mapping):
        raise ValueError(f"parts must map characters to sequences, as from read_sequences: {excerpt(parts)}")
    return parts or {}
