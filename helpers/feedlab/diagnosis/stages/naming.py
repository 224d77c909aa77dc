"""Which stage a call stack belongs to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["read", "decode", "transform", "collate", "other"]
Key = tuple[Kind, str]

STORAGE: Key = ("read", "waiting for storage")
FILES: Key = ("read", "files")
ROWS: Key = ("read", "rows")
IMAGES: Key = ("decode", "images")
AUDIO: Key = ("decode", "audio")
THREADS: Key = ("other", "threads")
WORKERS: Key = ("other", "workers")
LOOP: Key = ("other", "the loader itself")
GPU: Key = ("other", "waiting for the GPU")

# Each pattern is matched against the start of a call's `module:function`.
# These name the stage wherever they run: Pillow, for one, decodes in the first transform.
ANYWHERE = {
    re.compile(pattern): key
    for pattern, key in {
        r"(_?io|posix|nt):(open|l?stat|scandir|p?read|(Buffered|FileIO|TextIO)\w*\.)": FILES,
        r"(_?socket|_?ssl|http|urllib3?|requests|httpx|fsspec|botocore|tarfile|zipfile)\b": FILES,
        r"(torchvision\.io\.image:read_file|torch\.serialization:load|numpy\.lib\..*:load)$": FILES,
        r"(h5py|lmdb|zarr|_?sqlite3|pyarrow|feedlab\.tfrecord)\b": ROWS,
        r"(feedlab\.)?recipes\.batches": ROWS,
        r"PIL\.(ImageFile:ImageFile\.load|\w+ImagePlugin:\w+File\.|Image:open)": IMAGES,
        r"(torchvision\.io|imageio|tifffile|simplejpeg|turbojpeg|pydicom|skimage\.io)\b": IMAGES,
        r"(cv2)?:(imread|imdecode)|torchcodec\..*image|datasets\.features\.image": IMAGES,
        r"(feedlab\.)?recipes\.images": IMAGES,
        r"(soundfile|audioread|scipy\.io\.wavfile|wave)\b|torchaudio\b.*:load": AUDIO,
        r"torchcodec\..*audio|datasets\.features\.audio|librosa\.core\.audio:load": AUDIO,
        r"(feedlab\.)?recipes\.audio": AUDIO,
        r"(concurrent\.futures|multiprocessing\.pool|queue):?|threading:\w+\.(wait|join)": THREADS,
        r"torch\.utils\.data\._utils\.collate:default_collate": ("collate", "default_collate"),
        r"torch\.cuda:synchronize": GPU,
    }.items()
}
# These name it only where the dataset calls them itself. Inside a transform, they are its work.
UNLESS_CLAIMED = {
    re.compile(r"PIL\.(Image:Image\.(convert|tobytes|__array_)|ImageOps:exif_transpose)"): IMAGES,
    re.compile(r"datasets\.|pandas\."): ROWS,
}
TRANSFORMING = re.compile(
    r"(torchvision\.transforms|torchaudio\.(functional|compliance)|torch\.nn\.functional|librosa"
    r"|kornia|albumentations|skimage|scipy\.(ndimage|signal)|PIL\.Image(Ops|Enhance|Filter))\b"
    r"|PIL\.Image:Image\.(resize|rotate|crop|filter|transform|transpose|thumbnail|reduce)"
    r"|cv2:|:(resize|warp[A-Z]|cvtColor|\w+Blur)"  # OpenCV's functions may state no module
)
# These take in a whole table or folder, which a sample seldom needs.
WHOLE = re.compile(r"(pandas)\.io\b.*:(read_\w+)$|(json|yaml|glob|posix):(\w*load|glob|listdir)$")
FROM_WORKERS = re.compile(r".*:_\w*MultiProcessingDataLoaderIter\.")
CONTAINER = re.compile(r"Compose|Sequential|Lambda|Random(Apply|Choice|Order)|(One|Some)Of")
# What the words in the name of a user's function say about it.
SAYS_TRANSFORM = re.compile(r"transform|augment|preprocess", re.I)
SAYS_DECODE = re.compile(r"decod", re.I)
SAYS_READ = re.compile(r"(^|_)(read|load|fetch|download)|Read|Load|Fetch|Download")


@dataclass(frozen=True)
class Stage:
    """One part of making a batch. For `waiting` of its `seconds`, nothing was computed."""

    kind: Kind
    name: str
    seconds: float
    waiting: float = 0.0
    place: str = ""  # the line of the user's code where most of that time went

    @property
    def label(self) -> str:
        """The kind and the name, in a few words."""
        return f"{self.kind}: {self.name}"


class Call(NamedTuple):
    """One level of a stack. `role` is what the loader is known to use the function for."""

    module: str
    function: str
    users: bool = False  # not from an installed library
    instance: str = ""  # the class, if an object is being called
    role: Literal["", "transform", "collate"] = ""


def stage_of(stack: Iterable[Call]) -> Key:
    """Walk from the outermost call inwards. Each call may narrow down the stage."""
    key, caller, divisible = LOOP, Call("", ""), True
    for call in stack:
        place = f"{call.module}:{call.function}"
        if FROM_WORKERS.match(place):
            return WORKERS
        if whole := WHOLE.match(place):
            return "read", ".".join(filter(None, whole.groups())).replace("posix", "os")
        known = None if call.users else _look_up(ANYWHERE, place)
        if known == THREADS:
            return key if key == FILES else THREADS  # clients for remote files wait on threads
        if call.role == "collate":
            key, divisible = ("collate", _name(call)), True
        elif known:
            key, divisible = (key if key[0] == known[0] == "collate" else known), True
        elif divisible and (narrower := _narrow(key, call, caller, place)):
            key = narrower
            # A library's transform is one thing to its user, whatever it is made of.
            divisible = call.users or key[0] != "transform" or bool(CONTAINER.search(key[1]))
        caller = call
    return key


def _narrow(key: Key, call: Call, caller: Call, place: str) -> Key | None:
    name, unclaimed = _name(call), key[0] == "other" or key == ROWS
    if call.users and SAYS_DECODE.search(name):
        return "decode", name
    if call.users and SAYS_READ.search(name) and key[0] != "decode":
        return "other", name  # its waiting will count as storage, and its computing as its own
    if call.instance or call.role == "transform":
        return "transform", name
    if call.users:
        if name.startswith("<"):  # a comprehension or a lambda is known by what holds it
            return ("transform", name) if _is_mapping(caller) else None
        in_container = key[0] == "transform" and CONTAINER.search(key[1])
        method = name.rpartition(".")[2]
        if in_container or _is_mapping(caller) or (unclaimed and SAYS_TRANSFORM.search(method)):
            return "transform", name
        return ("other", name) if unclaimed else None
    if TRANSFORMING.match(place) and (unclaimed or key == AUDIO):
        return "transform", name
    return _look_up(UNLESS_CLAIMED, place) if unclaimed else None


def _is_mapping(caller: Call) -> bool:
    """Whether this is `datasets`, about to run a transform or a stream's `map`."""
    runs_it = "CustomFormatter" in caller.function or "MappedExamples" in caller.function
    return caller.module.startswith("datasets.") and runs_it


def _look_up(table: dict[re.Pattern[str], Key], place: str) -> Key | None:
    return next((key for pattern, key in table.items() if pattern.match(place)), None)


def _name(call: Call) -> str:
    return call.instance or call.function.rpartition("<locals>.")[2]
