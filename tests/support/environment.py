import os
import re

_NAMES = re.compile(
    r"(OPENAI|AZURE_OPENAI|ANTHROPIC|GOOGLE|GEMINI|DEEPSEEK|OPENROUTER|GROQ|MISTRAL|OLLAMA)_.*"
    r"|JPY_SESSION_NAME"
)


def provider_variables():
    """Those that are set here, and that would lead to a real provider or a real notebook."""
    return list(filter(_NAMES.fullmatch, os.environ))
