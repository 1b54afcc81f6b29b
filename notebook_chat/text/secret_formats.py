"""Secrets that their own form gives away: vendors' keys, web tokens, private keys and webhooks."""

import re
from collections.abc import Iterator

from notebook_chat.text.secret_names import Finding

# Label, the literal that every key starts with, and the rest of the key.
_FORMATS = (
    ("API key", "sk-", r"(?=[\w-]{0,40}[A-Za-z0-9]{16}|(?:proj|ant|svcacct|or-v1)-)[\w-]{20,}"),
    ("Google key", "AIza", r"[\w-]{30,}"),
    ("Google token", "ya29.", r"[\w-]{30,}"),
    ("Groq key", "gsk_", r"[A-Za-z0-9]{30,}"),
    ("xAI key", "xai-", r"[A-Za-z0-9]{30,}"),
    ("Hugging Face token", "hf_", r"[A-Za-z0-9]{30,}"),
    ("GitHub token", "gh", r"[pousr]_[A-Za-z0-9]{30,}"),
    ("GitHub token", "github_pat_", r"\w{30,}"),
    ("GitLab token", "glpat-", r"[\w-]{20,}"),
    ("PyPI token", "pypi-AgE", r"[\w-]{30,}"),
    ("Slack token", "xox", r"[abeprs]-\d[\w-]{10,}"),
    ("Stripe key", "sk_", r"(?:live|test)_[A-Za-z0-9]{16,}"),
    ("AWS key", "AKIA", r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b"),
    ("AWS key", "ASIA", r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b"),
    ("web token", "eyJ", r"[\w-]{8,500}\.eyJ[\w-]{8,}(?:\.[\w-]*)?"),
    (
        "private key",
        "-----BEGIN ",
        r"[A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?=[^\[]{0,120}?[A-Za-z0-9+/]{32})"
        r"(?:(?:[^-]|-(?!----)){0,8000}-----END [A-Z ]{0,40}-----|(?:\s|\\n)*[\w+/=\\\r\n]*)",
    ),
)
# What stands before the part of a webhook's URL that is its password: a literal, then a pattern.
_WEBHOOKS = (
    ("hooks.slack.com/", r"(?:services|workflows|triggers)/"),
    ("/api/webhooks/", ""),
    ("webhook.office.com/", r"webhook\w{0,2}/"),
    ("outlook.office.com/", r"webhook/"),
    ("hooks.zapier.com/", r"hooks/catch/"),
    ("api.telegram.org/", r"bot"),
    ("/open-apis/bot/", r"v2/hook/"),
)
FORMAT_LABELS = frozenset({"webhook", *(label for label, _, _ in _FORMATS)})


def well_known(text: str) -> Iterator[Finding]:
    for label, prefix, rest in _FORMATS:
        if prefix in text:
            # The literal comes first so that the search is fast; \n may be an escape in a repr.
            literal = re.escape(prefix)
            pattern = rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\n{literal})){rest}"
            for match in re.finditer(pattern, text, re.ASCII):
                yield Finding(*match.span(), label)
    for host, path in _WEBHOOKS:
        if host in text:
            for match in re.finditer(rf"{re.escape(host)}{path}([\w/@:-]{{12,}})", text, re.ASCII):
                if re.search("[1-9]", match[1]):  # manuals write T000/B000/XXXX
                    yield Finding(*match.span(1), "webhook")
