"""Fetch the checkpoints that the lessons use, and never hang when there is no network."""

import logging
import os
import threading
from http import HTTPStatus
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

SETTINGS = ("config.json", "preprocessor_config.json")
TOKENIZER = ("special_tokens_map.json", "tokenizer_config.json", "vocab.json")
CHECKPOINTS = {
    "microsoft/swin-tiny-patch4-window7-224": (*SETTINGS, "model.safetensors"),
    "facebook/wav2vec2-base-960h": (*SETTINGS, *TOKENIZER, "model.safetensors"),
    "google/vit-base-patch16-224": SETTINGS,
    "microsoft/resnet-50": SETTINGS,
    "openai/whisper-tiny": SETTINGS,
    "timm/resnet18.a1_in1k": ("config.json", "model.safetensors"),
    "facebook/detr-resnet-50": SETTINGS,
    "HuggingFaceTB/SmolVLM-256M-Instruct": (
        *SETTINGS, *TOKENIZER, "added_tokens.json", "chat_template.json", "merges.txt",
        "processor_config.json", "tokenizer.json",
    ),
}  # fmt: skip
# What `whole` adds, where some lessons need only the settings.
THE_REST = {
    "facebook/detr-resnet-50": ("model.safetensors",),
    "HuggingFaceTB/SmolVLM-256M-Instruct": ("generation_config.json", "model.safetensors"),
    "openai/whisper-tiny": (
        *TOKENIZER, "added_tokens.json", "merges.txt", "normalizer.json", "tokenizer.json",
        "generation_config.json", "model.safetensors",
    ),
}  # fmt: skip
OPTIONAL = {"HuggingFaceTB/SmolVLM-256M-Instruct"}  # whose weights only a switch in a lesson loads
PATIENCE = {"all cached": 4.0, "some missing": 30.0}  # seconds to wait for the Hub to answer
NO_ANSWER = 0  # in place of an HTTP status
# Answers from a Hub that is online, each with its cause and remedy.
REFUSALS = {
    401: "refused your access token, or wants one (401). The course's checkpoints need none: unset "
    "HF_TOKEN and run `hf auth logout`. For another checkpoint, check its name, or run `hf auth "
    "login`",
    403: "or a proxy on your network forbade the request (403). If the checkpoint is gated, accept "
    "its terms on its page. Otherwise try another network, or set HF_ENDPOINT to a mirror",
    429: "has had too many requests from your address (429), as when a class shares a network. "
    "Wait five minutes, or run `hf auth login`, which gives you an allowance of your own",
}

_went_offline = False


def fetch(*checkpoints: str, whole: bool = False) -> None:
    """See that `from_pretrained` can load these at once, or say why it cannot.

    Of Whisper, DETR and SmolVLM, only the settings are fetched, unless `whole` asks for the rest.
    If the Hub does not answer, or refuses while all the files are here, this process is put
    offline, so that cached files load without a wait. The next call tries the Hub again.
    """
    hide_sign_in_notice()
    wanted = [(name, file) for name in checkpoints for file in CHECKPOINTS.get(name, SETTINGS)]
    wanted += [(name, file) for name in checkpoints if whole for file in THE_REST.get(name, ())]
    missing = [(name, file) for name, file in wanted if not _is_cached(name, file)]
    name = missing[0][0] if missing else next(iter(CHECKPOINTS))
    if _went_offline:
        _set_offline(False)
    if not huggingface_hub.constants.HF_HUB_OFFLINE:
        status = _hub_status(name, PATIENCE["some missing" if missing else "all cached"])
        if status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            _download(missing)
            return
        if status and missing:
            raise _refused(name, status)
        _set_offline(True)
        if status:
            print(f"{_refusal(status)} Until the next `fetch`, only cached files are used.")
    if missing:
        cause = "huggingface.co does not answer" if _went_offline else "HF_HUB_OFFLINE is set"
        raise ConnectionError(
            f"{name} is not on this machine, and {cause}. Go online and try again. Run "
            "`feedlab doctor` once while you are online, and the whole course will work offline."
        )


def _download(files: list[tuple[str, str]]) -> None:
    for name, file in files:
        if name in CHECKPOINTS:  # of any other, from_pretrained knows the files better
            try:
                huggingface_hub.hf_hub_download(name, file)
            except OSError as error:  # the library words some refusals as a lost connection
                if (status := _status_of(error) or _status_of(error.__cause__)) in REFUSALS:
                    raise _refused(name, status) from error
                raise


def _refused(name: str, status: int) -> ConnectionError:
    return ConnectionError(f"{name} is not on this machine. {_refusal(status)}")


def _refusal(status: int) -> str:
    return f"The Hub {REFUSALS.get(status, f'answered with error {status}. Try again later')}."


def _status_of(error: BaseException | None) -> int:
    return error.response.status_code if isinstance(error, HfHubHTTPError) else NO_ANSWER


def _is_cached(name: str, file: str) -> bool:
    if Path(name).is_dir():  # a checkpoint in a folder needs no Hub
        return True
    return isinstance(huggingface_hub.try_to_load_from_cache(name, file), str)


def _hub_status(name: str, seconds: float) -> int:
    """Asked on a thread, because a name lookup obeys no timeout."""
    statuses = [NO_ANSWER]

    def ask() -> None:
        try:
            address = huggingface_hub.hf_hub_url(name, SETTINGS[0])
            huggingface_hub.get_hf_file_metadata(address, timeout=seconds)
            statuses.append(HTTPStatus.OK)
        except HFValidationError:  # not a name that the Hub could have, so nothing was asked
            statuses.append(HTTPStatus.NOT_FOUND)
        except Exception as error:
            statuses.append(_status_of(error))

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(seconds)
    return statuses[-1]


def _set_offline(offline: bool) -> None:
    global _went_offline
    _went_offline = huggingface_hub.constants.HF_HUB_OFFLINE = offline
    os.environ["HF_HUB_OFFLINE"] = str(int(offline))  # for ranks


def hide_sign_in_notice() -> None:
    """The Hub suggests a token on every first request, and the lessons need none."""
    logging.getLogger("huggingface_hub.utils._http").addFilter(_is_not_about_signing_in)


def _is_not_about_signing_in(record: logging.LogRecord) -> bool:
    return "unauthenticated requests" not in record.getMessage()
