"""What to tell a user whose credential a server refuses."""

import re

from notebook_chat.client.request import Endpoint

_BAD_KEY = r"api_key_invalid|invalid_api_key|authentication_error|incorrect api key"
_CREDENTIAL = r"\b(token|api.?key|key|credentials?|jwt|signature)\b"
_FAULT = r"\b(expired|invalid|not valid|revoked|leaked|disabled|does not match)\b"
# AWS and many gateways answer 403 to a bad credential, as they do to a missing permission.
_BAD_KEY_IN_403 = (
    rf"{_CREDENTIAL}.{{0,60}}{_FAULT}|{_FAULT}.{{0,20}}{_CREDENTIAL}|authentication failed"
    r"|expiredtoken"
)
_PERMISSIONS = {
    "bedrock": (
        "The account needs access to this model in this region, and the identity needs the "
        "permission bedrock:InvokeModelWithResponseStream."
    ),
    "vertex": (
        "Check the project's id. It needs the Vertex AI API and this model enabled, and the "
        "identity needs the role roles/aiplatform.user."
    ),
}


def credential_advice(endpoint: Endpoint, status: int, text: str) -> str:
    """The fix, if the error (in lower case) is about the credential. Otherwise nothing."""
    if "anthropic-workspace-id" in text:
        return (
            "This key needs a workspace's id, from Settings > Workspaces in the Claude Console.\n"
            f'Add to the entry "{endpoint.provider}" of the `providers` setting: '
            '"headers": {"anthropic-workspace-id": "wrkspc_..."}'
        )
    if status == 403 and re.search("signature (expired|not yet current)", text):
        return "This machine's clock is wrong, so the request's signature is refused. Set it right."
    is_refused = status == 401 or (status == 403 and re.search(_BAD_KEY_IN_403, text))
    if is_refused or re.search(_BAD_KEY, text):
        has_expired = re.search(r"(?<!or )(?<!or has )\bexpired", text)
        return ("The credential has expired. " if has_expired else "") + key_advice(endpoint)
    return _PERMISSIONS.get(endpoint.dialect, "") if status == 403 else ""


def key_advice(endpoint: Endpoint) -> str:
    if endpoint.key_advice:
        return endpoint.key_advice
    if endpoint.key_env:
        return (
            f"Check the key in {endpoint.key_env}.\nTo replace it, run: import getpass, os; "
            f"os.environ[{endpoint.key_env!r}] = getpass.getpass()"
        )
    if endpoint.secrets:
        return f"Check the credential in the URL, headers or extra_body of {endpoint.provider}."
    url = endpoint.url + ("?QUERY" if endpoint.query else "")
    return (
        f"No key was sent. Run: %chat connect {endpoint.provider} {url} "
        f"--protocol {endpoint.protocol} --key-env VARIABLE"
    )
