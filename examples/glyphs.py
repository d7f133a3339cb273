"""Which Chinese characters look alike? Compare six ways to tell, and draw the answers."""

import argparse
import random
import sys
from pathlib import Path

from corpora import corpus
from glyphs_baselines import ComponentOverlap, EditDistance, SequenceEmbedder, VectorDistance
from glyphs_pictures import draw_map, draw_neighbours, find_font
from glyphs_scores import agreement, order, read_ratings, retrieval
from protocol import print_table, run_main

from dgl_treelstm import TreeEmbedder, load
from dgl_treelstm.formats.ids import expand_all, read_sequences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIR", help="where the data is; by default it is downloaded once")
    parser.add_argument("--quick", action="store_true", help="small models on few characters")
    parser.add_argument("--model", metavar="FILE", help="also score this saved embedder, and draw from it")
    parser.add_argument("--font", metavar="FILE", help="by default the installed one with most ideographs")
    parser.add_argument("--out", metavar="DIR", type=Path, default=".", help="where the pictures go")
    options = parser.parse_args()
    folder, font = corpus("ids", options.data), find_font(options.font)
    saved = options.model and load(options.model)
    if saved and not isinstance(saved, TreeEmbedder):
        raise ValueError(f"{options.model} is not an embedder: make one with `dgl-treelstm train embed`")

    # Each character becomes a tree. The comparison keeps to Unicode's basic block.
    parts = read_sequences(folder / "IDS.TXT")
    ratings = read_ratings(folder / "kanjiexp_judgements.yaml.gz")
    trees = [tree for tree in expand_all(parts) if "\u4e00" <= tree.name <= "\u9fff"]
    random.Random(0).shuffle(trees)
    if options.quick:
        trees = trees[:2000]
    left_out, training = trees[: len(trees) // 20], trees[len(trees) // 20 :]

    # The models see only the trees, never the ratings.
    settings = {"hidden_size": 32, "epochs": 2} if options.quick else {"verbose": True}
    models = {
        "Cross": TreeEmbedder(**settings),
        "Child-Sum": TreeEmbedder(encoder="child-sum", **settings),
        "N-ary": TreeEmbedder(encoder="nary", **settings),
        "Sequence LSTM": SequenceEmbedder(encoder="child-sum", **settings),
    }
    measures = {name: VectorDistance(model.fit(training)) for name, model in models.items()}
    measures |= {"Tree edit distance": EditDistance(), "Component overlap": ComponentOverlap(training)}

    queries = left_out[: 20 if options.quick else 200]
    rated = {name: agreement(measure, ratings, parts) for name, measure in measures.items()}
    if saved:
        rated["Saved model"] = agreement(VectorDistance(saved), ratings, parts)
    print_table("Spearman with ratings", rated)
    print_table("Children swapped", {name: order(measure, queries) for name, measure in measures.items()})
    print_table(
        "Left out of training",
        {name: retrieval(measure, queries, trees, parts) for name, measure in measures.items()},
    )

    if font is None:
        print("No pictures: install a font such as BabelStone Han, or pass --font.", file=sys.stderr)
        return
    model = saved or models["Cross"].index(trees, parts)
    options.out.mkdir(parents=True, exist_ok=True)
    draw_neighbours(model, font, options.out / "glyph-neighbours.png")
    draw_map(model, {name for pair in ratings for name in pair}, font, options.out / "glyph-map.png")
    print(f"\nDrew glyph-neighbours.png and glyph-map.png in {options.out.resolve()}")


if __name__ == "__main__":
    run_main(main)
