"""Amazon Bedrock's address and credentials, as botocore finds them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import structs

from notebook_chat.client.hosts.key_source import Grant, require
from notebook_chat.client.hosts.variables import refuse_quotes, variable
from notebook_chat.client.request import Endpoint
from notebook_chat.errors import ChatError

VARIABLE_PREFIXES = ("AWS_",)
ADVICE = (
    "Run `aws sso login` or `aws configure`, or set AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, "
    "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)


def grant(options: Mapping[str, str], url: str, key: str) -> Grant:
    """With a `key`, which is a Bedrock API key, no other credentials are looked for."""
    refuse_quotes(r"AWS_(\w*ACCESS_KEY\w*|SESSION_TOKEN|PROFILE|\w+_FILE)")
    require("botocore", "botocore")
    from botocore import UNSIGNED
    from botocore.auth import SigV4Auth
    from botocore.config import Config
    from botocore.session import Session

    session = Session(profile=options.get("profile"))
    region = (
        options.get("region")
        or variable("AWS_REGION", "AWS_DEFAULT_REGION")
        or session.get_config_variable("region")
    )
    if not region:
        raise ChatError("Bedrock needs a region.\nSet AWS_REGION, such as us-east-1.")
    if not url:
        unsigned = Config(signature_version=UNSIGNED)
        url = session.create_client("bedrock-runtime", region, config=unsigned).meta.endpoint_url
    url = url.rstrip("/")
    if key:
        return Grant((key,), lambda endpoint: structs.replace(endpoint, url=url, key=key))
    found = session.get_credentials()
    if found is None:
        raise ChatError(f"Bedrock needs AWS credentials, and none were found.\n{ADVICE}")
    frozen = found.get_frozen_credentials()
    sign = partial(_signed, SigV4Auth(frozen, "bedrock", region))
    origin = f"the AWS credentials from {found.method}"
    if found.method == "env":
        origin = "the AWS credentials in AWS_ACCESS_KEY_ID and its companions"
    elif session.profile:
        origin = f"the AWS credentials of the profile {session.profile}"

    def apply(endpoint: Endpoint) -> Endpoint:
        return structs.replace(
            endpoint, url=url, sign=sign, key_advice=f"Check {origin}.\n{ADVICE}"
        )

    return Grant(tuple(filter(None, (frozen.token, frozen.secret_key, frozen.access_key))), apply)


def _signed(signer: Any, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
    from botocore.awsrequest import AWSRequest

    request = AWSRequest("POST", url, headers, body)
    signer.add_auth(request)
    return dict(request.headers)
