"""A row with images and text, in any of its usual forms, as one conversation."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .sources import name_of

CAPTIONS = ("caption", "text", "answer")
ROLES = ("system", "user", "assistant")
SHAREGPT = {"human": "user", "gpt": "assistant"}
PLACEHOLDER = "<image>"  # where an image goes in plain text, as LLaVA's data marks it
SOURCES = ("image", "path", "url")  # the keys under which a part may hold its own image

Message = dict[str, Any]


class Unfit(ValueError):
    """Why a row cannot be used. Whoever knows the row adds its name."""


class Conversation(NamedTuple):
    """Each message's content is a list of parts. `images` has a file for each part that is one."""

    messages: list[Message]
    images: list[Any]


def caption_column(names: Iterable[str]) -> str | None:
    by_spelling = {name.strip().lower(): name for name in names}
    return next((by_spelling[name] for name in CAPTIONS if name in by_spelling), None)


def name_of_row(row: Mapping[str, Any]) -> str:
    if files := _files_of(row):
        return f"the row with {name_of(files[0])}"
    return f"the row {str(dict(row))[:120]}"


def conversation_of(row: Mapping[str, Any], question: str, *, answered: bool) -> Conversation:
    """A row with only a caption becomes the answer to its own "question", or else to this one.

    If it is not to be `answered`, it ends before its last answer, and needs no caption.
    """
    given = next(
        (row[name] for name in ("messages", "conversations") if row.get(name) is not None), None
    )
    if given is None:
        given = [{"role": "user", "content": row.get("question", question)}]
        if answered and (column := caption_column(row)):
            given.append({"role": "assistant", "content": row[column]})
    messages, files = [_message(one) for one in given], _files_of(row)
    if answered and not any(one["role"] == "assistant" for one in messages):
        raise Unfit(f"It has no answer in `messages`, and none of {CAPTIONS}. It has {list(row)}.")
    if not answered and messages and messages[-1]["role"] == "assistant":
        messages.pop()
    places = [part for one in messages for part in one["content"] if part["type"] == "image"]
    own = [file for part in places if (file := part.pop("file", None)) is not None]
    if not (asking := [one for one in messages if one["role"] == "user"]):
        raise Unfit("It has no message from the user.")
    if files and not places:
        asking[0]["content"][:0] = [{"type": "image"} for _ in files]
    elif len(own or files) != len(places):
        raise Unfit(f"Its messages have {len(places)} place(s) for {len(own or files)} image(s).")
    return Conversation(messages, own or files)


def _files_of(row: Mapping[str, Any]) -> list[Any]:
    several = row.get("images")
    files = [several] if isinstance(several, str) else [] if several is None else list(several)
    image = row.get("image")
    return files or ([] if image is None or isinstance(image, float) else [image])  # pandas has NaN


def _message(given: Any) -> Message:
    role, content = given.get("role") or given.get("from"), given.get("content", given.get("value"))
    if (role := SHAREGPT.get(role, role)) not in ROLES:
        raise Unfit(f"It has the role {role!r}, which is none of {ROLES}.")
    parts: list[dict[str, Any]] = []
    for part in (
        content if isinstance(content, Iterable) and not isinstance(content, str) else [content]
    ):
        if isinstance(part, Mapping) and part.get("type") == "image":
            file = next((part[key] for key in SOURCES if part.get(key) is not None), None)
            parts.append({"type": "image", "file": file})
        else:
            parts += _text_parts(part.get("text") if isinstance(part, Mapping) else part)
    if not parts or (role == "assistant" and any(part["type"] == "image" for part in parts)):
        raise Unfit(f"A message of the {role} is empty, or is an answer with an image in it.")
    return {"role": role, "content": parts}


def _text_parts(text: Any) -> list[dict[str, Any]]:
    if not isinstance(text, str):
        raise Unfit(f"It has {text!r} in the place of a text.")
    parts: list[dict[str, Any]] = []
    for number, piece in enumerate(pieces := text.split(PLACEHOLDER)):
        parts += [{"type": "image"}] * (number > 0)
        if piece.strip():
            parts.append({"type": "text", "text": piece.strip("\n") if len(pieces) > 1 else piece})
    return parts
