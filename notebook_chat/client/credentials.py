"""What to tell a user whose credential a server refuses."""

import re

from notebook_chat.client.request import Endpoint

_BAD_KEY = r"api_key_invalid|invalid_api_key|authentication_error"


def credential_advice(endpoint: Endpoint, status: int, text: str) -> str:
    """The fix, if the error (in lower case) is about the credential. Otherwise nothing."""
    return key_advice(endpoint) if status == 401 or re.search(_BAD_KEY, text) else ""


def key_advice(endpoint: Endpoint) -> str:
    if endpoint.key_env:
        return f"Check the key in {endpoint.key_env}."
    return (
        f"No key was sent. Run: %chat connect {endpoint.provider} {endpoint.url} "
        f"--protocol {endpoint.protocol} --key-env VARIABLE"
    )
