"""What the name of a file, a folder or a column says."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

SPLITS = ("train", "validation", "test")
SPLIT_WORDS = {
    "train": "train(ing)?",
    "validation": "val(id(ation)?)?|dev",
    "test": "test(ing)?|hold[ _-]?out",
    "eval": "eval(uation)?",
}
GENERIC = r"(set|split|data(set)?|images?|imgs?|photos|audio|clips|wavs?|files)"
MASKS = re.compile(
    r"(\w+[ _-])?(masks?|labels?|annotations?|trimaps?|ground[ _-]?truths?|gt(fine|coarse)?"
    r"|seg(mentations?\w*)?|depths?|targets?|hr)([ _-]?(path|file|name|images?))?",
    re.I,
)
MEDIA = re.compile(r".*\.(bmp|flac|gif|heic|jpe?g|m4a|mp3|ogg|opus|png|ppm|tiff?|wav|webp)", re.I)
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?", re.I)
DOCUMENTS = {
    ".bib", ".cfg", ".csv", ".docx", ".htm", ".html", ".ini", ".ipynb", ".json", ".jsonl", ".lnk",
    ".log", ".md", ".parquet", ".pdf", ".py", ".rst", ".rtf", ".sh", ".toml", ".tsv", ".txt",
    ".url", ".xml", ".xmp", ".yaml", ".yml",
}  # fmt: skip


def tidy(name: str) -> str:
    """One spelling of a name, whichever system wrote its accents."""
    if name.isascii():
        return name.strip()
    text = name.encode(errors="surrogateescape").decode(errors="replace")
    return unicodedata.normalize("NFC", text).replace("\u200b", "").strip()


# Paths are text, with forward slashes: a `Path` for each file would double the time of a load.
def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def stem_of(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def suffix_of(path: str) -> str:
    return path.rpartition("/")[2].removeprefix(stem_of(path)).lower()


def is_document(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return suffix_of(name) in DOCUMENTS or name in ("readme", "license", "licence", "copying")


def split_named(name: str) -> str | None:
    """The split that a whole name stands for: "Val" and "train_set" do, "test tube" does not."""
    for split, words in SPLIT_WORDS.items():
        pattern = rf"(\d+[ _.-]*|{GENERIC}[ _-]?)?({words})([ _-]?({GENERIC}|\d+))?"
        if re.fullmatch(pattern, name.strip(), re.I):
            return split
    return None


def splits_of(names: Iterable[str], *, loosely: bool = False) -> dict[str, str]:
    """The split of each name that has one. "eval" is the test set, unless there is one already.

    One word of a longer name counts if other names differ in that word alone, as cars_train and
    cars_test do. It always counts `loosely`, which is for names that cannot be classes.
    """
    names = sorted(names)
    found = {name: split for name in names if (split := split_named(name))}
    alike = defaultdict[str, dict[str, str]](dict)
    for name in names:
        plain = re.sub("train_?val", "train", name) if loosely else name
        words = re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+", plain)
        if len(held := [split for word in words if (split := split_named(word))]) == 1:
            alike[" ".join(word.lower() for word in words if not split_named(word))][name] = held[0]
    for group in alike.values():
        if "train" in group.values() and len(set(group.values())) > 1:
            found |= group
        elif loosely:  # but "list_eval_partition" is no test set
            found |= {name: split for name, split in group.items() if split != "eval"}
    spare = "validation" if "test" in found.values() else "test"
    return {name: spare if split == "eval" else split for name, split in found.items()}
