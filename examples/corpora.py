"""The public corpora that the examples use: from a folder of your own, or downloaded once and checked.

    python examples/corpora.py sst    # prints the folder

Downloads go to the user's cache folder, or to the one that DGL_TREELSTM_DATA names.
"""

import argparse
import os
from pathlib import Path

import pooch

HOST = "https://raw.githubusercontent.com"
REGISTRY = Path(__file__).with_name("corpora.sha256")
NAMES = ("inex", "sst", "craft", "wsj-sample", "clwritten", "sick", "plans", "ids", "ud")

_INEX = "vdecaro/Hidden-Tree-Markov-Network/97b5c42cca9502466730ea49ec81abcf729b6239/data/inex"
_SICK = "castorini/MP-CNN-Torch/68cb72f677062113f54071fc9b8c05e7b5ff6152/data/sick"
# The folder that serves a file, by the start of the file's path in the registry.
SOURCES = {
    # Denoyer and Gallinari
    "inex/inex05": f"{_INEX}/2005",
    "inex/inex06": f"{_INEX}/2006",
    # Socher et al.
    "sst/": "Shawn1993/cnn-text-classification-pytorch/555a0d9d2cf74b0322a3366da927cc0d61dda171/trees",
    # University of Colorado, CC BY 3.0
    "craft/": "UCDenver-ccp/CRAFT/2abe82b8bb8089448b84937d5f61d8c218011322/"
    "structural-annotation/treebank/penn",
    # Marcus et al., for non-commercial use
    "wsj-sample/": "nltk/nltk_data/5db857e6f7df11eabb5e5665836db9ec8df07e28/packages/corpora",
    # Clarke and Lapata
    "clwritten/": "complementizer/rl-sentence-compression/c319cd03c26bc848426cc440438a7d18927d730b/"
    "data/test-data",
    # Marelli et al., CC BY-NC-SA 3.0
    **{f"sick/{part}/": f"{_SICK}/{part}" for part in ("train", "dev", "test")},
    # Zhao et al.
    "plans/": "zhaoyue-ntu/QueryFormer/f64b7f41b2fae96b03d4e9862389a79da322dce6/data/imdb",
    # Andrew West
    "ids/IDS": "mandel59/babelstone-ids/26ca7c6127110b831e0f099ac2ab70b830cc505d",
    # Yencken and Baldwin, CC BY 3.0
    "ids/kanjiexp": "dschuhmacher/kanjistat/cdf58de0ddf900fe239921c5f48fb33e2622d47d/data-raw",
    # Universal Dependencies, CC BY-SA 4.0
    "ud/": "UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb",
}


def corpus(name: str, data: str | os.PathLike[str] | None = None) -> Path:
    """The folder with a corpus's files, named as in corpora.sha256.

    Args:
        name: one of `NAMES`.
        data: a folder that holds the corpus's folder, or that folder itself. Nothing is downloaded then.
    """
    if name not in NAMES:
        raise ValueError(f"unknown corpus {name!r}: use one of {', '.join(NAMES)}")
    entries = map(str.split, REGISTRY.read_text(encoding="utf-8").splitlines())
    sums = {file: digest for digest, file in entries if file.startswith(f"{name}/")}
    return _download(name, sums) if data is None else _find(name, list(sums), Path(data).expanduser())


def source_url(file: str) -> str:
    folder = next(folder for start, folder in SOURCES.items() if file.startswith(start))
    return f"{HOST}/{folder}/{file.rpartition('/')[2]}"


def _find(name: str, files: list[str], data: Path) -> Path:
    folder = data / name if (data / name).is_dir() else data
    inside = [file.removeprefix(f"{name}/") for file in files]
    if missing := [file for file in inside if not (folder / file).is_file()]:
        raise ValueError(
            f"{folder} lacks {len(missing)} of the {len(files)} files of {name}, such as {missing[0]}. "
            f"Give --data the folder that holds {name}/, or leave it out to download the corpus"
        )
    return folder


def _download(name: str, sums: dict[str, str]) -> Path:
    cache = Path(os.environ.get("DGL_TREELSTM_DATA") or pooch.os_cache("dgl-treelstm")).expanduser()
    for file, digest in sums.items():
        path = cache / file
        try:
            # Pooch moves a download into place only once its sum is right.
            pooch.retrieve(source_url(file), f"sha256:{digest}", path.name, path.parent)
        except (OSError, ValueError) as error:
            cause = "its SHA-256 sum is wrong" if type(error) is ValueError else type(error).__name__
            raise ValueError(
                f"could not fetch {source_url(file)} to {path} ({cause}). "
                f"Try again, or give --data a folder that holds {file}"
            ) from error
    return cache / name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Download a corpus and print its folder.")
    parser.add_argument("name", choices=NAMES)
    try:
        print(corpus(parser.parse_args().name))
    except ValueError as error:
        parser.exit(1, f"{error}\n")
