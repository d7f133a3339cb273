"""Which Chinese characters look alike? Compare ways to tell, and draw the answers."""

import argparse
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from corpora import corpus
from fontTools.ttLib import TTFont
from glyphs_baselines import ComponentOverlap, EditDistance, SequenceEmbedder, ShapeDistance, VectorDistance
from glyphs_pictures import draw_map, draw_neighbours, find_font
from glyphs_scores import agreement, look_alike_ranks, order, read_ratings, retrieval
from protocol import print_table, run_main

from dgl_treelstm import TreeEmbedder, load
from dgl_treelstm.formats.ids import expand_all, read_sequences
from dgl_treelstm.tasks.embedder.characters import common_characters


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
    rated_characters = {name for pair in ratings for name in pair}
    trees = [tree for tree in expand_all(parts) if "\u4e00" <= tree.name <= "\u9fff"]
    random.Random(0).shuffle(trees)
    if options.quick:
        trees = trees[:2000]
    left_out, training = trees[: len(trees) // 20], trees[len(trees) // 20 :]

    # The models see only the trees and the font, never the ratings.
    settings = {"hidden_size": 32, "epochs": 2} if options.quick else {"verbose": True}
    models = {
        "Cross": TreeEmbedder(**settings).fit(training),
        "Child-Sum": TreeEmbedder(encoder="child-sum", **settings).fit(training),
        "N-ary": TreeEmbedder(encoder="nary", **settings).fit(training),
        "Sequence LSTM": SequenceEmbedder(encoder="child-sum", **settings).fit(training),
    }
    if font:
        models["Cross, font"] = TreeEmbedder(font=font.path, **settings).fit(training)
        with TemporaryDirectory() as temporary:
            lacking = font_without(font.path, rated_characters, Path(temporary, "lacking.ttf"))
            models["Cross, font lacks the rated"] = TreeEmbedder(font=lacking, **settings).fit(training)
    measures = {name: VectorDistance(model) for name, model in models.items()}
    measures |= {"Tree edit distance": EditDistance(), "Component overlap": ComponentOverlap(training)}

    # A font cannot draw an edited tree, and a saved model has no characters left out.
    queries, of_characters = left_out[: 20 if options.quick else 200], dict(measures)
    common = [tree for tree in trees if tree.name in common_characters()]
    if font:
        names = sorted(rated_characters.union(tree.name for tree in common))
        of_characters["Shape alone"] = ShapeDistance(font.path, names)
    if saved:
        of_characters["Saved model"] = VectorDistance(saved)
    for title, compared, score in (
        ("Spearman with ratings", of_characters, lambda measure: agreement(measure, ratings, parts)),
        ("Ranks of look-alikes", of_characters, lambda measure: look_alike_ranks(measure, common)),
        ("Children swapped", measures, lambda measure: order(measure, queries)),
        ("Left out of training", measures, lambda measure: retrieval(measure, queries, trees, parts)),
    ):
        print_table(title, {name: score(measure) for name, measure in compared.items()})

    if font is None:
        print(
            "No shapes and no pictures: install a font such as BabelStone Han, or pass --font.",
            file=sys.stderr,
        )
        return
    model = saved or models["Cross, font"].index(trees, parts)
    options.out.mkdir(parents=True, exist_ok=True)
    draw_neighbours(model, font, options.out / "glyph-neighbours.png")
    draw_map(model, rated_characters, font, options.out / "glyph-map.png")
    print(f"\nDrew glyph-neighbours.png and glyph-map.png in {options.out.resolve()}")


def font_without(font: Path, characters: set[str], path: Path) -> Path:
    """A copy of the font that lacks these characters."""
    with TTFont(font, fontNumber=0, recalcBBoxes=False) as copy:
        for table in copy["cmap"].tables:
            for character in characters:
                table.cmap.pop(ord(character), None)
        copy.save(path)
    return path


if __name__ == "__main__":
    run_main(main)
