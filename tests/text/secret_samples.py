"""Made-up secrets, and the files and values that hold them, written by each format's own writer."""

import configparser
import csv
import io
import json
import shlex
import string
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

import yaml

_SIGNS = string.punctuation + "  "
_CHARACTERS = string.ascii_letters + string.digits


def random_secret(chance):
    """It has a run such as q7Z somewhere, so that it is no word or expression by chance."""
    pool = _CHARACTERS + _SIGNS * chance.choice([0, 1, 1, 2])
    characters = chance.choices(pool, k=chance.randint(8, 24))
    kinds = string.ascii_lowercase, string.digits, string.ascii_uppercase, string.digits
    characters.insert(chance.randint(0, len(characters)), "".join(map(chance.choice, kinds)))
    return "".join(characters).strip()


def parts_in(text, secret, ordinary=""):
    """The runs of five characters of the secret that are in the text, and not `ordinary`."""
    runs = (secret[at : at + 5] for at in range(len(secret) - 4))
    return [run for run in runs if run in text and run not in ordinary]


def _ini(secret):
    parser = configparser.ConfigParser()
    parser["db"] = {"host": "db", "password": secret.replace("%", "%%"), "port": "5432"}
    parser.write(out := io.StringIO())
    return out.getvalue()


def _csv(rows, **dialect):
    csv.writer(out := io.StringIO(), lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


def _escaped(secret, signs):
    return "".join(f"\\{each}" if each in signs else each for each in secret)


def _yaml(secret, **style):
    return yaml.safe_dump({"db": {"host": "db", "password": secret, "port": 5432}}, **style)


def _netrc(secret):
    is_bare = not set(secret) & set(" \"'\\")
    return secret if is_bare else '"' + _escaped(secret, '"\\') + '"'


FILES = {
    "plain.env": lambda s: f"HOST=db\nDB_PASSWORD={s}\nPORT=5432\n",
    "lower.env": lambda s: f"host=db\n# db_password={s}\n",
    "quoted.env": lambda s: f"DB_PW={json.dumps(s)}  # the live one\n",
    "shell.sh": lambda s: f"export API_KEY={shlex.quote(s)}\nrun\n",
    "app.ini": _ini,
    "block.yaml": _yaml,
    "flow.yaml": lambda s: _yaml(s, default_flow_style=True, width=200),
    "typed.yaml": lambda s: f"user: me\npassword: {s}\n",
    "text.yaml": lambda s: f"db:\n  password: |\n    {s}\n  port: 1\n",
    "pod.yaml": lambda s: yaml.safe_dump({"env": [{"name": "DB_PASSWORD", "value": s}]}),
    "compose.yaml": lambda s: yaml.safe_dump({"environment": [f"DB_PASSWORD={s}", "A=1"]}),
    "app.toml": lambda s: f'[db]\nuser = "me"\npassword = {json.dumps(s)}\n',
    "inline.toml": lambda s: f'db = {{ password = {json.dumps(s)}, user = "me" }}\n',
    "app.properties": lambda s: "db.user=me\ndb.password=" + _escaped(s, "\\:=#!") + "\n",
    "tag.xml": lambda s: f"<db>\n  <user>me</user><password>{escape(s)}</password>\n</db>\n",
    "attribute.xml": lambda s: f'<db user="me" password={quoteattr(s)} port="1"/>\n',
    "setting.xml": lambda s: f'<add key="DbPassword" value={quoteattr(s)} />\n',
    "app.json": lambda s: json.dumps({"db": {"password": s, "port": 1}}, indent=2),
    "line.json": lambda s: json.dumps([{"user": "me", "api_key": s}], separators=(",", ":")),
    "column.json": lambda s: json.dumps({"user": {"0": "me"}, "password": {"0": s}}),
    ".netrc": lambda s: f"machine db.example.org\n  login me\n  password {_netrc(s)}\n",
    ".pgpass": lambda s: "db:5432:sales:me:" + _escaped(s, "\\:") + "\n",
    "users.csv": lambda s: _csv([["user", "password", "2024"], ["me", s, 1]]),
    "first.csv": lambda s: _csv([["password", "user"], [s, "me"]], delimiter=";"),
    "alone.csv": lambda s: _csv([["password"], [s]]),
    "users.tsv": lambda s: _csv([["user", "password"], ["me", s]], delimiter="\t"),
    "code.py": lambda s: f"import db\nlink = db.connect(user='me', password={s!r})\n",
    "default.py": lambda s: f'import os\nword = os.getenv("DB_PASSWORD", {s!r})\n',
    "request.py": lambda s: f"reply = get(url, auth=('me', {s!r}))\n",
    "url.txt": lambda s: f"postgres://me:{quote(s, safe='')}@db/sales\n",
}
