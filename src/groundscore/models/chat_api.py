"""What OpenAI-compatible servers send, in each vendor's variant."""

import base64
import io
from typing import Any

import msgspec
from PIL import Image

from groundscore.models.model import Reply, Request
from groundscore.patterns import regex

# OpenAI, Azure and Gemini say the first, Gemini with a cause after it. Gateways pass on the rest.
_FILTERED_ENDS = (
    "content_filter",
    "refusal",
    "safety",
    "image_safety",
    "recitation",
    "blocklist",
    "prohibited_content",
    "spii",
)
# Azure's three codes, Alibaba's, and the name under which LiteLLM passes any of them on.
_FILTER_ERROR = regex(
    r'"code":\s*"(content_filter|content_policy_violation|ResponsibleAIPolicyViolation'
    r'|data_inspection_failed)"|ContentPolicyViolationError'
)
# vLLM's and SGLang's path of the weights, and llama.cpp's counts. The other fields of a model
# list, such as `created` and the context's length, change while the weights do not.
_LISTED = ("root", "parent")
_LISTED_META = ("n_params", "size", "n_embd", "n_vocab", "n_ctx_train")
_URL_SECRETS = regex(r"(?<=://)[^/]*@|\?.*")

_LARGEST_PNG_OF_A_JPEG = 640 * 640  # pixels, which covers COCO


class _Part(msgspec.Struct):
    type: str = "text"
    text: Any = None


class _Call(msgspec.Struct):
    function: Any = None


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: Any = None
    usage: Any = None


class _ModelList(msgspec.Struct):
    data: list[dict[str, Any]]


def read_completion(body: bytes) -> Reply:
    """The answer and its tokens. Raises `ValueError` if the body holds no finished answer."""
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice = completion.choices[0]
    except ValueError, IndexError, RecursionError:
        raise ValueError("not a chat completion") from None
    message, end = choice.message or _Message(), (choice.finish_reason or "").lower()
    answer, filtered = message.content, bool(message.refusal) or end.startswith(_FILTERED_ENDS)
    if isinstance(answer, list):
        filtered |= any(part.type == "refusal" for part in answer)
        texts = (part.text for part in answer if part.type in ("text", "output_text"))
        answer = "".join(text for text in texts if isinstance(text, str))
    for call in message.tool_calls or ():  # a click that the server took out of the text
        answer = (
            f"{answer or ''}<tool_call>{msgspec.json.encode(call.function).decode()}</tool_call>"
        )
    is_cut_off = end in ("length", "repetition")  # vLLM can end a loop before the limit
    # A model that spends every token on reasoning has answered, if with nothing.
    has_reasoned = is_cut_off or message.reasoning or message.reasoning_content
    if not filtered and (end in ("abort", "error") or (answer is None and not has_reasoned)):
        raise ValueError("the reply holds no finished answer")
    input_tokens, output_tokens = _tokens(completion.usage)
    return Reply(
        answer="" if filtered else answer or "",
        cut_off=is_cut_off,
        filtered=filtered,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        served_by=str(completion.model) if completion.model else None,
    )


def _tokens(usage: Any) -> tuple[int | None, int | None]:
    """Gemini and xAI count reasoning in the total alone. Odd counts never cost the answer."""
    given = usage if isinstance(usage, dict) else {}
    counts = {name: n for name, n in given.items() if isinstance(n, int) and 0 <= n < 2**32}
    read, written = counts.get("prompt_tokens"), counts.get("completion_tokens")
    if read is not None and "total_tokens" in counts:
        written = max(written or 0, counts["total_tokens"] - read)
    return read, written


def is_filter_error(body: str) -> bool:
    """Whether this body of an HTTP error says that a content filter refused the request."""
    return _FILTER_ERROR.search(body) is not None


def read_model_list(body: bytes, name: str) -> dict[str, Any]:
    """What the list says about the weights behind `name`, which may be nothing."""
    try:
        listed = msgspec.json.decode(body, type=_ModelList).data
    except ValueError, RecursionError:
        return {}
    # llama.cpp serves its one model under any name.
    matches = listed if len(listed) == 1 else [one for one in listed if one.get("id") == name]
    entry = matches[0] if matches else {}
    facts = {
        key: _URL_SECRETS.sub("", entry[key]) for key in _LISTED if isinstance(entry.get(key), str)
    }
    meta = entry.get("meta")
    if isinstance(meta, dict):
        facts |= {key: meta[key] for key in _LISTED_META if key in meta}
    return facts


def to_data_url(request: Request) -> str:
    """The photo's own JPEG if it has one, else PNG, unless that would swell a large JPEG."""
    photo = request.photo
    if request.file is not None and request.file.is_file():  # a Ray worker may not see it
        with Image.open(request.file) as stored:
            if (stored.format, stored.mode) == ("JPEG", "RGB"):
                return _url("jpeg", request.file.read_bytes())
    stream = io.BytesIO()
    was_jpeg = photo.info.get("source_format") in ("JPEG", "MPO")  # phones write MPO
    if was_jpeg and photo.width * photo.height > _LARGEST_PNG_OF_A_JPEG:
        photo.save(stream, "JPEG", quality=95)
        return _url("jpeg", stream.getvalue())
    photo.save(stream, "PNG", compress_level=1)
    return _url("png", stream.getvalue())


def _url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
