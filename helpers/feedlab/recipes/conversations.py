"""A row with images and text, in any of its usual forms, as one conversation."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Number
from os import PathLike
from typing import Any, NamedTuple

from .sources import IMAGE_SUFFIXES, name_of

CAPTIONS, ANSWERS = ("caption", "text", "answer"), ("answer", "completion", "caption", "text")
QUESTIONS = ("question", "query", "prompt")
ROLES = ("system", "user", "assistant")
SHAREGPT = {"human": "user", "gpt": "assistant"}
PLACEHOLDER = "<image>"  # where an image goes in plain text, as LLaVA's data marks it
SOURCES = ("image", "path", "url")  # the keys under which a part may hold its own image
LIST_AS_TEXT = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)

Message = dict[str, Any]


class Unfit(ValueError):
    """Why a row cannot be used. Whoever knows the row adds its name."""


class Conversation(NamedTuple):
    """Each message's content is a list of parts. `images` has a file for each part that is one."""

    messages: list[Message]
    images: list[Any]


def caption_column(names: Iterable[str]) -> str | None:
    """The one of these columns that holds captions, whatever its letter case, or None."""
    by_spelling = {name.strip().lower(): name for name in names}
    return next((by_spelling[name] for name in CAPTIONS if name in by_spelling), None)


def one_caption(value: Any) -> str:
    """A table may hold several in a cell, and a CSV file then holds that list as text."""
    if isinstance(value, Number) and value == value:
        return str(value)
    if isinstance(value, str) and value.strip() and not LIST_AS_TEXT.fullmatch(value):
        return value
    if isinstance(value, Iterable) and str(value).strip():
        raise Unfit(f"It has several texts, {str(value)[:60]}. Give each a row of its own.")
    raise Unfit(f"Its text is {value!r}. Filter such rows out.")


def name_of_row(row: Mapping[str, Any]) -> str:
    if files := _files_of(_plain(row)):
        return f"the row with {name_of(files[0])}"
    return f"the row {str(dict(row))[:120]}"


def conversation_of(row: Mapping[str, Any], question: str, *, answered: bool) -> Conversation:
    """A caption becomes the answer to the row's own question, or else to this one.

    If it is not to be `answered`, it ends before its last answer, and needs no caption.
    """
    row = _plain(row)
    given, files = _first(row, ("messages", "conversations")), _files_of(row)
    named = (
        key
        for key, one in row.items()
        if isinstance(one, str | PathLike) and str(one).lower().endswith(IMAGE_SUFFIXES)
    )
    if not files and (column := next(named, None)):
        raise Unfit(f"Its image is under {column!r}. Put the file's whole path under 'image'.")
    given = _one_exchange(row, question, answered) if given is None else _as_messages(given)
    if answered and not any(_role(one) == "assistant" for one in given):
        raise Unfit(f"It has no answer in `messages`, and none of {ANSWERS}. It has {list(row)}.")
    if not answered and given and _role(given[-1]) == "assistant":
        given = given[:-1]
    messages = [_message(one) for one in given]
    places = [part for one in messages for part in one["content"] if part["type"] == "image"]
    own = [file for part in places if (file := part.pop("file", None)) is not None]
    if numbers := [number for part in places if (number := part.pop("index", None)) is not None]:
        files = [files[number] for number in numbers if number < len(files)]
    if not (asking := [one for one in messages if one["role"] == "user"]):
        raise Unfit("It has no message from the user.")
    if files and not places:
        asking[0]["content"][:0] = [{"type": "image"} for _ in files]
    elif len(own or files) != len(places):
        raise Unfit(f"Its messages have {len(places)} place(s) for {len(own or files)} image(s).")
    return Conversation(messages, own or files)


def _plain(row: Mapping[str, Any]) -> dict[str, Any]:
    """With its names in lower case, and pandas' NaN as None."""
    if not isinstance(row, Mapping):
        raise TypeError(
            f"Give rows that are dicts, a DataFrame or a `datasets` table, not {row!r}."
        )
    return {
        str(key).strip().lower(): None if isinstance(one, float) and one != one else one
        for key, one in row.items()
    }


def _first(row: Mapping[str, Any], names: Iterable[str]) -> Any:
    return next((row[name] for name in names if row.get(name) is not None), None)


def _files_of(row: Mapping[str, Any]) -> list[Any]:
    given = _first(row, ("images", "image"))
    is_several = isinstance(given, list | tuple) or getattr(given, "dtype", None) == "O"
    return list(given) if is_several else [] if given is None else [given]


def _one_exchange(row: Mapping[str, Any], question: str, answered: bool) -> list[Message]:
    asked = _first(row, QUESTIONS)
    if asked is None and not _files_of(row):
        raise Unfit(f"It has no 'image', no 'question' and no 'messages'. It has {list(row)}.")
    exchange = [{"role": "user", "content": question if asked is None else one_caption(asked)}]
    answers = CAPTIONS if asked is None else ANSWERS
    if answered and any(name in row for name in answers):
        exchange.append({"role": "assistant", "content": one_caption(_first(row, answers))})
    return exchange


def _as_messages(given: Any) -> list[Message]:
    with suppress(TypeError, ValueError):  # a table's cell may hold them as JSON
        given = json.loads(given)
    if not isinstance(given, Iterable) or not all(isinstance(one, Mapping) for one in given):
        raise Unfit("Its messages must be a list of dicts, each with a 'role' and a 'content'.")
    return list(given)


def _role(message: Any) -> str:
    role = message.get("role") or message.get("from")
    if (role := SHAREGPT.get(role, role)) not in ROLES:
        raise Unfit(f"It has the role {role!r}, which is none of {ROLES}.")
    return role


def _message(given: Any) -> Message:
    role, content = _role(given), given.get("content", given.get("value"))
    parts: list[dict[str, Any]] = []
    for part in (
        content if isinstance(content, Iterable) and not isinstance(content, str) else [content]
    ):
        if isinstance(part, Mapping) and part.get("type") == "image":
            file = next((part[key] for key in SOURCES if part.get(key) is not None), None)
            parts.append({"type": "image", "file": file, "index": part.get("index")})
        elif isinstance(part, Mapping) and part.get("type", "text") != "text":
            raise Unfit(f"It has a part of the type {part['type']!r}. Use 'text' and 'image'.")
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
