"""A vector for each tree, learned with or without labels, and the search for similar trees."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from sklearn.utils import Tags

from ...checks import check_positive
from ...formats.vectors import write_vectors
from ...streams import PathLike, excerpt
from ...trees.forest import as_trees
from ...trees.tree import Tree
from ..classes import class_key
from ..dataset import Dataset, as_list, iter_items
from ..encoding.encoder import TreeEncoder
from ..encoding.examples import Examples
from ..encoding.vectorizer import Shown
from ..estimator import TreeEstimator, Trees
from ..guard import Hidden, readable_fields, whole_tree_inputs
from ..settings import Encoder
from ..sklearn_bases import TransformerMixin
from .characters import CHARACTER_FIELD, Spellings, are_characters
from .matching import EmbedderNetwork, PairedExamples
from .scores import mean_average_precision, recall
from .search import Index, Neighbour
from .shapes import Font
from .similarity import Similarity, group_numbers
from .topics import Topics

Self = TypeVar("Self", bound="TreeEmbedder")
# By default a run has no fewer and no more epochs than these, and within that about this many steps.
_MIN_EPOCHS, _MAX_EPOCHS = 4, 100
_STEPS, _STEPS_FROM_TOPICS = 3000, 600
_NO_GROUPS = "the trees' similarity"


@dataclass(kw_only=True, eq=False, repr=False)
class TreeEmbedder(TransformerMixin, TreeEstimator):
    """Learns a vector of length 1 for each tree, and finds similar trees."""

    verb = "embed"
    _numeric = True  # Groups are not classes, so a warm start may bring new ones.

    font: PathLike | None = None
    """For Chinese characters, a font file to learn their look from. The trained model needs no font."""
    by_target: bool = False
    """Draw trees with the same target together, as `fit(trees, y)` does with `y`."""
    encoder: Encoder = "cross"
    hidden_size: int = 128
    """The size of a node's state, and of a tree's vector."""
    dropout: float = 0.0
    epochs: int | None = None  # type: ignore[assignment]
    """The passes over the training trees. By default from 4 to 100, for about 3,000 updates on characters
    and 600 on other trees."""
    batch_size: int | None = 64
    """The pairs of trees in one update. None is a 64th of the training trees, from 16 to 64."""
    max_nodes: int = 50_000
    """The nodes computed at once. Lower it to save memory, but trees learn only from those beside them."""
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
        """Train on the trees `X`, and index them for `similar`.

        Args:
            y: a group for each tree, or None. Trees of one group are drawn together.
            sample_weight: how often each tree is trained on.
            validation: trees, or `(trees, y)`, whose `score` decides when to stop.
            parts: as in `index`.
        """
        trees, parts = list(iter_items(X)), _checked_parts(parts)
        super().fit(trees, y, sample_weight, validation=validation)  # type: ignore[arg-type]
        return self.index(trees, parts)  # type: ignore[arg-type]

    def transform(self, X: Iterable[Tree]) -> np.ndarray:
        """A row for each tree. Trees that are alike lie at a small Euclidean distance."""
        return self._vectors(X)

    def fit_transform(self, X: Iterable[Tree], y: Any = None, **options: Any) -> np.ndarray:
        """`fit`, and the vectors that it indexed."""
        return self.fit(X, y, **options).index_.vectors.copy()

    def index(self: Self, X: Iterable[Tree], parts: Mapping[str, str] | None = None) -> Self:
        """Make these the trees that `similar` searches and `export` writes.

        Args:
            parts: for characters, the table from `read_sequences`. Results then show ⿱木林 for 森, and
                not its full expansion.
        """
        if not (trees := as_trees(X)):
            raise ValueError("there are no trees: give at least one")
        self.index_ = Index.of(trees, self._vectors(trees), _checked_parts(parts))
        return self

    def similar(
        self, query: str | Tree, k: int = 10, among: Iterable[str] | None = None, *, common_only: bool = True
    ) -> list[Neighbour]:
        """The `k` nearest indexed trees, nearest first.

        Args:
            query: a tree; the name of an indexed one, which is then left out; or a sequence such as ⿰日月.
            among: search exactly these names, or this string's characters. Unknown ones are passed over.
            common_only: in a general table of characters, search only those of the standard Chinese and
                Japanese sets. A smaller table is always searched whole.
        """
        index = self._fitted_index()
        check_positive(k=k)
        rows = index.rows_among(among, common_only)
        if isinstance(query, str):
            if (row := index.row_of(query.strip())) is not None:
                return index.nearest(index.vectors[row], k, rows[rows != row])
            query = index.spell(query, self.vectorizer_.vocabulary.rows[1])
        if not isinstance(query, Tree):
            raise ValueError(f"a query must be a name, a sequence or a Tree, not {excerpt(query)}")
        return index.nearest(self._vectors([query])[0], k, rows)

    def export(self, path: PathLike) -> None:
        """Write the indexed trees' names and vectors as word2vec text. Only such a file is ever replaced."""
        index = self._fitted_index()
        write_vectors(path, index.names, index.vectors)

    def evaluate(self, X: Trees, y: Any = None, sample_weight: Any = None) -> dict[str, float]:
        """`recall`, the share of a tree's ten nearest vectors that are among its ten most similar trees.

        Characters are compared by structure here, so no font is needed. With groups there is also the
        `mean_average_precision` of finding the rest of a tree's group.
        """
        self._check_fitted()
        if sample_weight is not None:
            raise ValueError("an embedding's figures count all trees alike: leave out sample_weight")
        trees = list(iter_items(X))
        if y is None:
            y = [tree.target if self.settings_["by_target"] else None for tree in trees]
        examples = self._examples(self._dataset(trees, as_list(y, "y"), None))
        return self._figures(self._run(examples, self._scores), examples, None)

    def score(self, X: Trees, y: Any = None, sample_weight: Any = None) -> float:
        """`evaluate`'s mean average precision if there are groups, or else its recall."""
        return _main_figure(self.evaluate(X, y, sample_weight))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns."""
        self._check_fitted()
        return np.array([f"treeembedder{column}" for column in range(self._n_features_out)], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.network_.head.out_features

    def _vectors(self, X: Iterable[Tree]) -> np.ndarray:
        """`transform`, out of the reach of `set_output`."""
        return self._joined(X, self._scores, lambda: np.empty((0, self._n_features_out), np.float32))

    def _fitted_index(self) -> Index:
        self._check_fitted()
        if not hasattr(self, "index_"):
            raise ValueError("no trees are indexed yet: call index(trees) first")
        return self.index_

    # The steps of `fit`, in order.

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.warm_start and hasattr(self, "network_") and (self.font is None) != (self.spellings_ is None):
            raise ValueError("warm_start goes on with the fitted network, so font cannot change: set it back")

    def _with_targets(self, items: list[Any], y: list[Any] | None) -> tuple[list[Any], list[Any], str]:
        if not hasattr(self, "spellings_"):
            self._learn_characters(items)
        if y is None and not self.by_target:
            return self._preprocessed(items), [None] * len(items), _NO_GROUPS
        return super()._with_targets(items, y)

    def _learn_characters(self, items: list[Any]) -> None:
        self.spellings_: Spellings | None = None
        trees = self._preprocessed(items)
        self.of_characters_ = are_characters(trees)
        if self.font is None:
            return
        if not self.of_characters_ and any(len(tree) > 1 for tree in trees):
            raise ValueError("font is for Chinese characters, read in the format ids: leave it out for these")
        Font(self.font).check_draws(tree.name for tree in trees)
        self.of_characters_, self.spellings_ = True, Spellings.learn(trees)

    def _preprocessed(self, items: list[Any]) -> list[Any]:
        trees = super()._preprocessed(items)
        return list(map(self.spellings_.annotated, trees)) if self.spellings_ else trees

    def _checked_value(self, value: Any) -> Hashable:
        if isinstance(value, list | tuple | np.ndarray):  # a row of `y`
            keys = tuple(map(self._checked_value, value))
            return keys[0] if len(keys) == 1 else keys
        return None if value is None or (key := class_key(value)) in ("nan", "<na>") else key

    def _strata(self, targets: list[Any]) -> list[Any]:
        return group_numbers(targets).tolist()

    def _guard(self, dataset: Dataset) -> tuple[Shown, Hidden]:
        grouped = dataset.where(group_numbers(dataset.targets) >= 0)
        if grouped.items and not self.of_characters_:
            return whole_tree_inputs(grouped, self.inputs, self.fields, numeric=False)
        fields, hidden = readable_fields(dataset.items, self.fields, lambda name: None, {})
        fields += [CHARACTER_FIELD] * bool(self.spellings_ and CHARACTER_FIELD not in fields)
        return Shown(self.inputs != "features", self.inputs in ("auto", "all"), True, fields), hidden

    def _head(self, encoder: TreeEncoder) -> EmbedderNetwork:
        return EmbedderNetwork(encoder, self.hidden_size, getattr(self, "topic_terms_", 0))

    def _encode_targets(self, dataset: Dataset) -> None:
        return None

    def _describe_targets(self) -> str:
        looks = f", also from their look in {self.settings_['font']}" if self.spellings_ else ""
        return f"vectors of {self.settings_['hidden_size']} numbers{looks}"

    def _training_examples(self, examples: Examples) -> Examples:
        network: Any = self.network_
        is_new = not hasattr(self, "topic_terms_")
        topics = None if self.of_characters_ else Topics.learn(examples, self.hidden_size)
        similarity = self._similarity(examples, self.font, topics)
        if is_new:
            self.topic_terms_ = 0 if topics is None else len(topics.terms)
            if topics is not None:
                network.start_from_topics(topics)
            if similarity.shape:
                network.start_from_shapes(self.vectorizer_.vocabulary, examples.trees, similarity.shape)
        return PairedExamples.of(examples, similarity)

    def _similarity(self, examples: Examples, font: PathLike | None, topics: Topics | None) -> Similarity:
        if self.of_characters_:
            return Similarity.of_characters(examples, None if font is None else Font(font))
        return Similarity.of_trees(examples, topics)

    def _epochs(self, examples: Examples) -> int:
        steps = math.ceil(len(examples) / (self.batch_size or 64))
        wanted = _STEPS_FROM_TOPICS if self.topic_terms_ else _STEPS
        return self.epochs or min(max(round(wanted / steps), _MIN_EPOCHS), _MAX_EPOCHS)

    def _validation_metric(self, decisions: np.ndarray, examples: Examples, loss: float) -> float:
        return _main_figure(self._figures(decisions, examples, self.font))

    def _figures(self, vectors: np.ndarray, examples: Examples, font: PathLike | None) -> dict[str, float]:
        topics = None if self.of_characters_ else Topics.learn(examples, self._n_features_out)
        figures = recall(vectors, self._similarity(examples, font, topics))
        if (groups := group_numbers(examples.references)).max() >= 0:
            figures["mean_average_precision"] = mean_average_precision(vectors, groups)
        return figures

    # The file.

    def _saved_extras(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        index = self._fitted_index()
        header = {
            "index": {name: getattr(index, name) for name in ("names", "sequences", "glyphs", "parts")},
            "of_characters": self.of_characters_,
            "spellings": self.spellings_ and self.spellings_.sequences,
            "topic_terms": self.topic_terms_,
        }
        return header, {"index.vectors": torch.from_numpy(index.vectors)}

    def _restore_extras(self, header: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        index = Index(**header["index"], vectors=tensors.pop("index.vectors").numpy())
        size = len(index.names)
        if not index.rows or (len(index.sequences), *index.vectors.shape) != (size, size, self.hidden_size):
            raise ValueError("the index needs one sequence and one vector for each name")
        self.of_characters_, self.topic_terms_ = header["of_characters"], header["topic_terms"]
        self.spellings_ = Spellings(header["spellings"]) if header["spellings"] else None
        self.index_ = index


def _main_figure(figures: dict[str, float]) -> float:
    return figures.get("mean_average_precision", figures["recall"])


def _checked_parts(parts: Mapping[str, str] | None) -> Mapping[str, str]:
    if parts is not None and not isinstance(parts, Mapping):
        raise ValueError(f"parts must map characters to sequences, as from read_sequences: {excerpt(parts)}")
    return parts or {}
