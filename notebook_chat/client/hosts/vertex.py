"""Vertex AI's address, and its credentials as google-auth finds them."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from msgspec import structs

from notebook_chat.client.failures import NoCredential
from notebook_chat.client.hosts.key_source import Grant, require
from notebook_chat.client.hosts.variables import refuse_quotes, variable
from notebook_chat.client.request import Endpoint

VARIABLE_PREFIXES = ("GOOGLE_", "CLOUDSDK_")
ADVICE = (
    "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a "
    "service account's key file."
)
_PACKAGE = "google-auth[requests]"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def grant(options: Mapping[str, str], url: str, key: str) -> Grant:
    """With a `key`, which is an access token, no other credentials are looked for."""
    project, headers, advice = "", [], ""
    if not key:
        refuse_quotes("GOOGLE_APPLICATION_CREDENTIALS")
        request = require("google.auth.transport.requests", _PACKAGE).Request()
        credentials, project = require("google.auth", _PACKAGE).default(scopes=[_SCOPE])
        credentials.refresh(request)
        key, advice = credentials.token, f"Check Google's default credentials.\n{ADVICE}"
        if credentials.quota_project_id:
            headers.append(("x-goog-user-project", credentials.quota_project_id))

    def apply(endpoint: Endpoint) -> Endpoint:
        return structs.replace(
            endpoint,
            url=_url(endpoint.protocol, options, url, project),
            key=key,
            key_advice=advice or endpoint.key_advice,
            headers=(*headers, *endpoint.headers),
        )

    return Grant((key,), apply)


def _url(protocol: str, options: Mapping[str, str], root: str, default_project: str) -> str:
    projects = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"]
    locations = ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]
    if protocol == "vertex-claude":  # each vendor's own variables come first
        projects.reverse()
        locations.reverse()
    project = options.get("project") or variable(*projects) or default_project
    location = options.get("location") or variable(*locations) or "global"
    if not project:
        raise NoCredential("Vertex needs a project.\nSet GOOGLE_CLOUD_PROJECT to its id.")
    if not re.fullmatch(r"[a-z][a-z0-9-]*", location):  # it becomes a part of the host's name
        raise NoCredential(
            f"Vertex's location is not valid.\nSet {locations[0]} to one such as us-east5."
        )
    version = "v1beta1" if protocol == "vertex-gemini" else "v1"
    url = f"{root or _root(location)}/{version}/projects/{quote(project, ':')}/locations/{location}"
    return f"{url}/endpoints/openapi" if protocol == "openai-chat" else url


def _root(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"
