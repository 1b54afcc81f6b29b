import json
import random

import pytest

from notebook_chat.text.secrets import Secrets, mask, mask_head
from notebook_chat.values.secret_search import NamespaceSearch

RANDOM = "q7Zp2LmX9vKd4RtY8wNb3HcF6sJg1AeU"


def find_secrets(variables):
    NamespaceSearch(secrets := Secrets()).search(variables, "")
    return secrets


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "hunter2!"),
        ("PGPASSWORD", "swordfish"),
        ("MYSQL_PWD", "swordfish"),
        ("OPENAI_API_KEY", "any shape at all"),
        ("OPENAI_API_KEY_2", "second"),
        ("API_KEY_PROD", "abc-123-def"),
        ("apiKey", "plainletters"),
        ("HF_TOKEN", "plainletters"),
        ("LAB_KEY", "lab-key-1234"),
        ("MY_SERVICE_TOKEN", "supersecretvalue123"),
        ("client_secret", "super_secret_password"),
        ("AWS_SECRET_ACCESS_KEY", "/" + RANDOM),
        ("key", RANDOM),
        ("token", "0123456789abcdef0123456789abcdef"),
    ],
)
def test_secret_variables_are_found_and_masked(name, value):
    secrets = find_secrets({name: value, "other": value})
    assert mask(f"看{value}, ok", secrets) == (f"看[masked: {name}], ok", (name,))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("key", "customer_id"),
        ("key", "TotalRevenuePerUserInUsd"),
        ("key", "exports/2024/a1b2c3d4e5f6.parquet"),
        ("token", "the"),
        ("token", "internationalization"),
        ("PWD", "/home/user"),
        ("OLDPWD", "/home/user"),
        ("pwd", "/home/user"),
        ("SSH_AUTH_SOCK", f"/tmp/{RANDOM}"),
        ("KEY_PATH", "/some/path"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/keys/a1b2c3d4e5f6a7b8.json"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("max_tokens", "100000"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("PRIMARY_KEY", "order-number"),
        ("TARGET_KEY", "sales_2024"),
        ("monkey", RANDOM),
        ("secretary", "Somebody"),
        ("password_column", "user_password"),
        ("api_key", "OPENAI_API_KEY"),
        ("api_key", "<your key>"),
        ("api_key", ""),
    ],
)
def test_ordinary_variables_are_left_alone(name, value):
    assert find_secrets({name: value}).count == 0
    line = f'{name} = "{value}"'
    assert mask(line, Secrets()) == (line, ())


def test_an_everyday_word_is_masked_only_beside_its_name():
    secrets = find_secrets({"DB_PASSWORD": "postgres"})
    text, _ = mask("I use postgres.\nDB_PASSWORD=postgres", secrets)
    assert text == "I use postgres.\nDB_PASSWORD=[masked: DB_PASSWORD]"


@pytest.mark.parametrize(
    "text",
    [
        "pip install scikit-learn sk-learn-is-a-popular-library task-0123456789abcdefghijk",
        "password = getpass.getpass()\napi_key=os.environ['OPENAI_API_KEY']",
        "Client(api_key=api_key, password=self.password2, token=args.token)",
        'input("Password: ") or print("password:", value, "!")',
        "def login(password: str, api_key: Optional[str] = None): ...",
        "My password: forgotten. The secret: practice!",
        "sorted(rows, key=len); {'key': 'customer_id'}; hf_hub_download(repo)",
        "http://localhost:8888/@me postgres://user:${PASSWORD}@db git@host:a/b",
        "API_KEY=$OTHER\nDB_PASSWORD=\nASIAPACIFICCOUNTRIES",
        "commit 3d24702f0a1b2c3d4e5f60718293a4b5c6d7e8f9",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert mask(text, Secrets()) == (text, ())


@pytest.mark.parametrize(
    ("template", "secret", "label"),
    [
        ("use {}.", "sk-proj-" + RANDOM, "API key"),
        ("'a\\n{}'", "sk-" + RANDOM, "API key"),
        ("密钥{}。", "ghp_" + RANDOM, "GitHub token"),
        ("?k={}&x", "AIza" + RANDOM, "Google key"),
        ("{} ", "AKIA" + "A2" * 8, "AWS key"),
        ("Authorization: Bearer {}", RANDOM, "bearer token"),
        (
            "a\n{}\nb",
            f"-----BEGIN PRIVATE KEY-----\n{RANDOM}\n-----END PRIVATE KEY-----",
            "private key",
        ),
        ("postgres://me:{}@db:5432/x", "p@ss!", "URL password"),
        ("A=1\nexport DB_PASSWORD={}\r\nB=2", "a;b&c", "DB_PASSWORD"),
        ('{{"password": "{}", "user": "me"}}', 'a \\"b', "password"),
        ("os.environ['LAB_API_KEY'] = '{}'", "abc", "LAB_API_KEY"),
        ("db:\n  password: {}\n", "hunter2!", "password"),
        ("Server=db;Pwd={};Port=1", "hunter2", "Pwd"),
        ("https://host/x?token={}&y=1", RANDOM, "token"),
    ],
)
def test_secrets_are_recognised_without_a_variable(template, secret, label):
    assert mask(template.format(secret), Secrets()) == (
        template.format(f"[masked: {label}]"),
        (label,),
    )


def test_escaped_and_elided_values_are_masked():
    secrets = {"a": 'pä"ss\\word', "b": RANDOM}
    text = f"{json.dumps(secrets['a'])} {secrets['a']!r} {RANDOM[:20]}... …{RANDOM[-9:]}"
    assert (
        mask(text, Secrets(secrets))[0]
        == "\"[masked: a]\" '[masked: a]' [masked: b]... …[masked: b]"
    )


def test_a_short_value_counts_only_as_a_whole_word():
    assert mask("banana bananas", Secrets({"s": "banana"}))[0] == "[masked: s] bananas"


def test_a_very_short_value_counts_only_if_it_is_no_word_or_number():
    secrets = Secrets({"a": "ab!1", "b": "fish", "c": "2024"})
    assert mask("ab!1 fish 2024", secrets)[0] == "[masked: a] fish 2024"


def test_a_marker_that_was_cut_short_stays():
    assert mask("DB_PASSWORD=[masked: DB_PA…", Secrets())[0] == "DB_PASSWORD=[masked: DB_PA…"


def test_overlapping_secrets_leave_nothing():
    assert mask(RANDOM, Secrets({"a": RANDOM[:20], "b": RANDOM[10:]}))[0] == "[masked: a]"


@pytest.mark.parametrize("template", ["{} and more", "password='{}' and", "x://u:{}@host and"])
def test_no_cut_leaves_part_of_a_secret(template):
    text = "some text " + template.format(RANDOM)
    secrets = {"s": RANDOM} if template.startswith("{") else {}
    for length in range(len(text)):
        head = mask_head(text, length, Secrets(secrets))
        assert "q7" not in head
        assert head.startswith(text[: min(length, 10)])


def test_masking_twice_changes_nothing():
    secrets = {"masked": "masked", "a b/c": RANDOM, "c": "ed: c] x"}
    parts = [*secrets.values(), "sk-" + RANDOM[::-1], "password", "API_KEY", "://u:", "[", "x"]
    parts += [*"=:'\" \n@]", "...", RANDOM[:12]]
    chance = random.Random(1)
    for _ in range(2000):
        known = Secrets(secrets)
        once = mask("".join(chance.choices(parts, k=10)), known)
        assert RANDOM not in once[0]
        assert mask(once[0], known) == once
