"""Fetch the checkpoints that the lessons use, and never hang when there is no network."""

import logging
import os
import threading
from contextlib import suppress
from pathlib import Path

import huggingface_hub

SETTINGS = ("config.json", "preprocessor_config.json")
TOKENIZER = ("special_tokens_map.json", "tokenizer_config.json", "vocab.json")
CHECKPOINTS = {
    "microsoft/swin-tiny-patch4-window7-224": (*SETTINGS, "model.safetensors"),
    "facebook/wav2vec2-base-960h": (*SETTINGS, *TOKENIZER, "model.safetensors"),
    "google/vit-base-patch16-224": SETTINGS,
    "microsoft/resnet-50": SETTINGS,
    "openai/whisper-tiny": SETTINGS,
}
PATIENCE = {"all cached": 4.0, "some missing": 30.0}  # seconds to wait for the Hub to answer

_went_offline = False


def fetch(*checkpoints: str) -> None:
    """See that `from_pretrained` can load these at once, or say why it cannot.

    If the Hub does not answer, this process is put offline, so that cached files load without a
    wait. The next call tries the Hub again.
    """
    hide_sign_in_notice()
    wanted = [(name, file) for name in checkpoints for file in CHECKPOINTS.get(name, SETTINGS)]
    missing = [(name, file) for name, file in wanted if not _is_cached(name, file)]
    if _went_offline:
        _set_offline(False)
    if not huggingface_hub.constants.HF_HUB_OFFLINE:
        if _hub_answers(PATIENCE["some missing" if missing else "all cached"]):
            for name, file in missing:
                if name in CHECKPOINTS:  # of any other, from_pretrained knows the files better
                    huggingface_hub.hf_hub_download(name, file)
            return
        _set_offline(True)
    if missing:
        cause = "huggingface.co does not answer" if _went_offline else "HF_HUB_OFFLINE is set"
        raise ConnectionError(
            f"{missing[0][0]} is not on this machine, and {cause}. Go online and try again. Run "
            "`feedlab doctor` once while you are online, and the whole course will work offline."
        )


def _is_cached(name: str, file: str) -> bool:
    if Path(name).is_dir():  # a checkpoint in a folder needs no Hub
        return True
    return isinstance(huggingface_hub.try_to_load_from_cache(name, file), str)


def _hub_answers(seconds: float) -> bool:
    """Asked on a thread, because a name lookup obeys no timeout."""
    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):  # whatever the failure, there is no Hub to be had
            address = huggingface_hub.hf_hub_url(next(iter(CHECKPOINTS)), SETTINGS[0])
            huggingface_hub.get_hf_file_metadata(address, timeout=seconds)
            answered.set()

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(seconds)
    return answered.is_set()


def _set_offline(offline: bool) -> None:
    global _went_offline
    _went_offline = huggingface_hub.constants.HF_HUB_OFFLINE = offline
    os.environ["HF_HUB_OFFLINE"] = str(int(offline))  # for ranks


def hide_sign_in_notice() -> None:
    """The Hub suggests a token on every first request, and the lessons need none."""
    logging.getLogger("huggingface_hub.utils._http").addFilter(_is_not_about_signing_in)


def _is_not_about_signing_in(record: logging.LogRecord) -> bool:
    return "unauthenticated requests" not in record.getMessage()
