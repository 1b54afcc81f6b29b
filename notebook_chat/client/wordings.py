"""The wordings of refusals that are known, and what each teaches. Texts come in lower case.

They are a short cut: `recovery.py` gets past a refusal in other words too.
"""

import re
from typing import Any

from notebook_chat.client.efforts import level_in, options_in
from notebook_chat.conversation.routes import EFFORTS

REFUSED = (
    r"not support|unsupported|n't support|not enabled|not allowed|not permitted|not available"
    r"|unknown|unrecognized|extra_forbidden|only supported|no endpoints found|requires|invalid"
)
IMAGES = rb'"(image_url|images?|inlineData|media_type)":'
EFFORT = (
    r'"(reasoning_effort|reasoning|output_config|thinking|think|thinkingConfig|reasoningConfig)":'
)
EXTRAS = "stream_options|cache_control|cachepoint|prompt.cach|reasoning.summary|plugins"
LIMIT = r"max_\w*tokens|maxoutputtokens|maxtokens|num_predict"
CONSTRAINT = r'"(response_format|format|responseMimeType|textFormat)":'
ABOUT_CONSTRAINT = (
    r"response.?(format|mime.?type|json)|json.?(schema|mode|object|validate)|structured.output"
    r"|(output.?config|text)\.?format|output format|outputconfig|grammar|\bschemas? (is|contain)"
)
# Another schema may pass where one is refused in these words, so they state no fact of the model.
ABOUT_ONE_SCHEMA = (
    r"invalid (json )?schema|format\.schema|conversion|too (complex|large|many)|grammar"
    r"|json_validate|(?<!-)\b(tool|function)"
)

# What the error says, what the request must have held for that to be the cause, and the lesson.
# The first match wins.
RULES: tuple[tuple[tuple[str, ...], bytes, dict[str, Any]], ...] = (
    (("reasoning_content", "passed back|missing"), rb'"assistant"', {"echo_reasoning": True}),
    (
        (
            r"signature|thinking.{0,3} block|redacted_thinking|encrypted.content"
            r"|different conversation|required following item|required 'reasoning' item"
            r"|item with id .{0,100} not found",
        ),
        rb'"(signature|thoughtSignature|encrypted_content|reasoning_details|redacted_thinking)"',
        {"state_from": -1},
    ),
    (
        (r"system (role|message|prompt|instruction)|developer instruction|role.{0,20}'system'",
         REFUSED),
        rb'"(system|instructions|systemInstruction)"',
        {"system_role": False},
    ),
    (
        (r"toolconfig field must be defined|tool calling without .?tools=",),
        rb'"(tool_calls|tool_use|toolUse|function_call)"',
        {"calls_as_text": "without_tools"},
    ),
    (("must alternate|unexpected role",), rb'"role":"tool"', {"alternate_roles": True}),
    (("must alternate",), rb'"role":"system"', {"system_role": False}),
    (("use .?max_completion_tokens",), rb'"max_tokens":', {"max_completion_tokens": True}),
    ((rf"({LIMIT})\W{{0,20}}(is |field )?required",), rb"", {"output_cap": 4096}),
    ((EXTRAS, f"{REFUSED}|verified"), rb"", {"extras": False}),
    (
        (
            r"image(s|_url| inputs?| content)?\W{0,3} (is |are )?(not |only |un)supported"
            r"|(support|accept)s? (image|vision|multimodal)(?! (format|type))|variant .?image_url"
            r"|not a (multimodal|vision) model|mmproj|content.{0,3} must be a string"
            r"|image input modality|at most 0 image|missing data required for image",
        ),
        IMAGES,
        {"vision": False},
    ),
    (
        (
            r"support (tool|function)|--jinja|--enable-auto-tool-choice"
            r"|(tools?|tool.use|tool.calling|function.calling)\W{0,3} (is |are )?"
            r"(not supported|not enabled|unsupported)",
        ),
        rb'"tools":',
        {"tools": False},
    ),
    (("function tools with reasoning_effort",), rb'"tools":', {"efforts": ("none",)}),
    (("thinking.type.enabled", REFUSED), rb'"budget_tokens":', {"thinking": "adaptive"}),
    (("adaptive", REFUSED), rb'"adaptive"', {"thinking": "budget"}),
    (("thinking.?level is not supported",), rb'"thinkingLevel":', {"thinking": "budget"}),
)  # fmt: skip

OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|exceeds? (the )?(available )?context"
    r"|maximum context length|maximum model length|input tokens exceed|prompt is too long"
    r"|input token count.{0,40}exceeds|reduce the length of the messages"
    r"|(greater|longer) than the context length|context size has been exceeded"
    r"|maximum prompt length|context window exceeds|exceeded model token limit"
    r"|prompt too long|input is too long|too many input tokens|context ?window ?exceeded"
    r"|context length of only|greater than max_model_len|.inputs. (tokens \+|must have less than)"
    r"|current length is \d+ while limit"
)
WINDOW = (
    r'"n_ctx": (\d+)',
    r"maximum (?:context|prompt|model) length (?:is|of) (?:only )?(\d+)",
    r"configured limit of (\d+)",
    r"> (\d+) maximum",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"tokens allowed \(?(\d+)",
    r"with (\d+) maximum context",
    r"context size \((\d+)",
    r"n_ctx: (\d+)",
    r"max_model_len=(?:\w+=)?(\d+)",
    r"max input tokens=(\d+)",
    r"context (?:length of only|window of) (\d+)",
    r".inputs. (?:tokens \+ \S+ must be <=|must have less than) (\d+)",
    r"while limit is (\d+)",
)
_LEAST_OUTPUT = 256  # a smaller number in a refusal is no model's limit
IMAGE_LIMIT = (
    r"(?:up to|at most|maximum of|more than) (\d+) image",
    r"images.{0,60}?(?:maximum|limit|max)\D{0,20}(\d+)(?! ?(?:\d|px|pixel|mb|byte))",
)


def overflow_in(error: str) -> tuple[bool, int | None]:
    """Whether the request was too long for the window, and the window if that is named."""
    return re.search(OVERFLOW, error) is not None, _number(WINDOW, _without_commas(error)) or None


def allowance_in(error: str) -> tuple[str, int] | None:
    """An account's limit that this one request is over, so that waiting cannot help.

    It is on the "output", or on the "whole" request.
    """
    if afforded := _number((r"can only afford (\d+)",), error):
        return ("output", afforded) if afforded >= _LEAST_OUTPUT else None
    rate = re.search(r"limit (\d{1,9}),(?: used \d+,)? requested (\d{1,9})", error)
    if not rate or int(rate[2]) <= int(rate[1]):
        return None
    # Groq counts a little more than the limit that it is sent.
    return (
        ("output", int(rate[1]) * 4 // 5)
        if "output tokens per" in error
        else ("whole", int(rate[1]))
    )


def blames_constraint(error: str, sent: bytes) -> bool:
    """Whether the error is about the field that holds the reply's schema."""
    return bool(re.search(ABOUT_CONSTRAINT, error) and re.search(CONSTRAINT, options_in(sent)))


def lesson_in(error: str, sent: bytes) -> dict[str, Any]:
    """The ModelFacts fields that would have avoided this error, if any."""
    # This comes first, as the error may quote the schema's keys, which can be any words.
    if blames_constraint(error, sent):
        is_refused = re.search(f"{REFUSED}|unavailable|disallowed", error)
        is_lasting = is_refused and not re.search(ABOUT_ONE_SCHEMA, error)
        return {"constrained_output": False} if is_lasting else {}
    for phrases, cause, lesson in RULES:
        if all(re.search(phrase, error) for phrase in phrases) and re.search(cause, sent):
            return dict(lesson)
    message, options = error.partition("\n")[0], options_in(sent)
    if limit := _output_limit(message, options):
        return {"max_output": limit}
    if re.search(IMAGES, sent) and (limit := _number(IMAGE_LIMIT, error)):
        return {"max_images": limit}
    about_effort = re.search("effort|thinking|reasoning|think value|budget 0", error)
    refused = re.search(f"{REFUSED}|must be|should be|one of|not a supported|mandatory", error)
    if about_effort and refused and re.search(EFFORT, options):
        return _effort_lesson(message, level_in(options))
    return {}


def _without_commas(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)


def _number(patterns: tuple[str, ...], error: str) -> int:
    matches = (re.search(pattern, error) for pattern in patterns)
    return next((int(match[1]) for match in matches if match and len(match[1]) < 10), 0)


def _output_limit(message: str, options: str) -> int:
    """The output limit that a refusal of the one sent names, or 0."""
    named = re.search(rf"({LIMIT}|(completion|output) tokens).*", message)
    sent = _number((rf'"(?:{LIMIT})":(\d+)',), options.lower())
    if not named:
        return 0
    words = _without_commas(message[max(0, named.start() - 30) :])
    # Only a number in the words of a bound: a status or a code may stand there too.
    bound = r"[<≤>]=?|equal to|at most|up to|maximum(?: value)?(?: is| of)?|limit (?:is|of)"
    bound += r"|\[\d+,|between \d+ and|\(inclusive\) to"
    number = (
        rf"(?:(less than|<(?!=))|{bound})[ `'\"]*(\d{{3,7}})(?:\.0)?(?![\w>-]|\.\d)( \(exclusive)?"
    )
    found = (int(m[2]) - bool(m[1] or m[3]) for m in re.finditer(number, words))
    limits = [each for each in found if each >= _LEAST_OUTPUT]
    if not sent:  # a gateway has put in a limit of its own, and may name that too
        return min(limits, default=0)
    return max((each for each in limits if each < sent), default=0)


def _effort_lesson(message: str, level: str) -> dict[str, Any]:
    offer = re.search(
        r"(supported (values|levels)|allowed values|one of|should be|valid \w+ are)(.*)", message
    )
    words = re.findall(r"\w+", offer[3]) if offer else []
    levels = tuple(each for each in EFFORTS if each in words and each != level)
    if "default" in words and levels == ("none",):
        return {"thinking": "switch"}
    if levels:
        return {"efforts": levels}
    # One level is refused, and not the field, where the words name it or it turns thinking off.
    if level == "none" or (
        level and re.search(rf"(?<![a-z]){level}(?![a-z_])|level|value", message)
    ):
        return {"refused_efforts": (level,)}
    return {"reasoning": False}
