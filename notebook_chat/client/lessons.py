"""What a refusal teaches about a model."""

import re
from typing import Any

from notebook_chat.conversation.routes import EFFORTS

REFUSED = (
    r"not support|unsupported|n't support|not enabled|not allowed|not permitted|not available"
    r"|unknown|unrecognized|extra_forbidden|only supported|no endpoints found|requires|invalid"
)
IMAGES = rb'"(image_url|images|inlineData|media_type)":'
EFFORT = rb'"(reasoning_effort|reasoning|output_config|thinking|think|thinkingConfig)":'
EXTRAS = "stream_options|cache_control|prompt_cache_key|reasoning.summary|plugins"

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
    (("must alternate|unexpected role",), rb'"role":"tool"', {"alternate_roles": True}),
    (("must alternate",), rb'"role":"system"', {"system_role": False}),
    (("use .?max_completion_tokens",), rb'"max_tokens":', {"max_completion_tokens": True}),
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

OUTPUT_LIMIT = (
    r"max_tokens: \d+ > (\d+)",
    r"at most (\d+) (?:completion|output) tokens",
    r"max_\w*tokens.{0,80}?(?:less than or equal to|<=|at most) .?(\d+)",
    r"range of max_tokens is \[1, (\d+)\]",
)
IMAGE_LIMIT = (
    r"(?:up to|at most|maximum of|more than) (\d+) image",
    r"images.{0,60}?(?:maximum|limit|max)\D{0,20}(\d+)(?! ?(?:\d|px|pixel|mb|byte))",
)


def lesson_in(error: str, sent: bytes) -> dict[str, Any]:
    """The ModelFacts fields that would have avoided this error (in lower case), if any."""
    for phrases, cause, lesson in RULES:
        if all(re.search(phrase, error) for phrase in phrases) and re.search(cause, sent):
            return dict(lesson)
    if limit := _number(OUTPUT_LIMIT, error):
        return {"max_output": limit}
    if re.search(IMAGES, sent) and (limit := _number(IMAGE_LIMIT, error)):
        return {"max_images": limit}
    about_effort = re.search("effort|thinking|reasoning|think value|budget 0", error)
    if about_effort and re.search(f"{REFUSED}|must be|should be", error):
        return _effort_lesson(error.partition("\n")[0], sent) if re.search(EFFORT, sent) else {}
    return {}


def _number(patterns: tuple[str, ...], error: str) -> int:
    matches = (re.search(pattern, error) for pattern in patterns)
    return next((int(match[1]) for match in matches if match and len(match[1]) < 10), 0)


def _effort_lesson(message: str, sent: bytes) -> dict[str, Any]:
    if offer := re.search(r"(supported (values|levels)|one of|should be|valid \w+)(.*)", message):
        words = re.findall(r"\w+", offer[3])
        if levels := tuple(level for level in EFFORTS if level in words):
            return {"efforts": levels}
    if re.search(rb'"type":"disabled"|"thinkingBudget":0|"MINIMAL"|"effort":"none"', sent):
        return {"efforts": ("low", "medium", "high")}
    if "thinking level medium" in message:
        return {"efforts": ("low", "high")}
    return {"reasoning": False}
