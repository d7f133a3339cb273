"""Per-node features from a pretrained transformer. Needs the `transformer` extra."""

from dataclasses import replace

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from dgl_treelstm import Tree

_BATCH = 16


@torch.no_grad()
def with_word_features(trees: list[Tree], name: str, device: str = "cpu") -> list[Tree]:
    """The trees, where a word's or a phrase's features are the mean of its word pieces' states."""
    tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    transformer = AutoModel.from_pretrained(name).to(device).eval()
    done = list(trees)
    by_length = sorted(range(len(trees)), key=lambda number: len(trees[number].words()))
    for first in range(0, len(trees), _BATCH):
        numbers = by_length[first : first + _BATCH]
        sentences = [trees[number].words() for number in numbers]
        pieces = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
        layers = transformer(**pieces.to(device), output_hidden_states=True).hidden_states
        # The upper half of the layers carries more syntax than the last alone.
        states = torch.stack(layers[len(layers) // 2 :]).mean(0).cpu().numpy()
        for row, number in enumerate(numbers):
            done[number] = replace(
                trees[number], features=_pooled(trees[number], states[row], pieces.word_ids(row))
            )
    return done


def _pooled(tree: Tree, states: np.ndarray, words: list[int | None]) -> np.ndarray:
    nodes, below = tree.word_nodes(), np.zeros((len(tree), len(states)), np.float32)
    for piece, word in enumerate(words):
        if word is not None:
            below[nodes[word], piece] = 1
    for node in [] if tree.dependency else tree.preorder()[:0:-1]:
        below[tree.parents[node]] += below[node]
    return below @ states / below.sum(1, keepdims=True).clip(1)
