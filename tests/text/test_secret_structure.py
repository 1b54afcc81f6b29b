"""What a text's own structure shows to be a secret, and what it does not."""

import html
import json
import pprint
import shlex
from urllib.parse import quote, quote_plus

import pandas as pd
import polars as pl
import pytest

from notebook_chat.text.secrets import Secrets, mask, unlabelled

# The secret is between « and ».
MARKED = [
    "DB_PASSWORD=«This is my pass.»",
    "DB_PASSWORD=«a;b&c d»  # the live one",
    'DB_PASSWORD="«first line\nsecond line»"\nPORT=1',
    "%env OPENAI_API_KEY=«abc-def»",
    "+DB_PASSWORD=«Newword»\n-DB_PASSWORD=«Oldword»",
    "Why does DB_PASSWORD=«ab'Zq7vKx92» fail?",
    "docker run -e DB_PASSWORD=«swordfish» -e A=1 image",
    "[db]\nuser = me\n\npassword = «my_pass_word»",
    "[db]\npassword = «sword\n    fish»\nport = 1",
    "db.password=«first\\\n  second»\ndb.port=1",
    "password = '«ends\\»'",
    'password = """«\ntwo\nlines»"""',
    "db:\n  password: «swordfish»\n  port: 1",
    "user: me\npassphrase: «the cat sat on a mat»",
    "password: &main «Zq7vKx92»",
    "password: >-\n  «first part»\n  «second part»\nport: 1",
    "password:\n  «swordfish»\nport: 1",
    "passwords:\n- «swordfish»\n- «marlin»\nport: 1",
    "password: ${DB_PASSWORD:-«swordfish»}",
    "API key: «Zq7vKx92»",
    '{"password": «20481024», "user": "me"}',
    '{\n  "password": «20481024»,\n  "user": "me"\n}',
    '{"password": {"type": "string", "default": "«swordfish»"}}',
    '{"name": "DB_PASSWORD", "value": "«swordfish»"}',
    '\'{"body": "{\\\\"password\\\\": \\\\"«swordfish»\\\\"}"}\'',
    "['A=1\\n', 'DB_PASSWORD=«sword fish»\\n']",
    "<password><![CDATA[«a<b&c»]]></password>",
    "<wsse:Password Type='text'>\n  «swordfish»\n</wsse:Password>",
    '<property name="db.password">«swordfish»</property>',
    "<name>db.password</name>\n<value>«swordfish»</value>",
    'password: str = "«swordfish»"',
    'const password = "«swordfish»";',
    "'password' => '«swordfish»',",
    'self.password = b"«swordfish»"',
    'Settings(password=SecretStr("«swordfish»"))',
    'os.environ.get("DB_PASSWORD") or "«swordfish»"',
    'parser.add_argument("--password", type=str, default="«swordfish»")',
    'HTTPBasicAuth("me", "«swordfish»"); smtp.login(user, "«marlin»")',
    "host=db user=me password=«swordfish» dbname=sales",
    "Password=«swordfish»;User Id=me",
    "Driver={x};PWD=«{ab;Zq7vKx92}»;UID=me",
    "https://host/login?password=«swordfish»&user=me",
    "['redis://:«Zq7vKx92»@host','me@example.org']",
    "mysql -u me -p«Zq7vKx92» sales",
    "mysql --password «swordfish»",
    "curl -s -u me:«swordfish» https://host",
    "CREATE USER me WITH PASSWORD '«swordfish»';",
    "machine host.example.org login me password «swordfish»",
    "*:*:*:me:«swordfish»",
    "SLACK_WEBHOOK_URL=«https://chat.example.org/hooks/q7Zp2LmX9vKd4RtY8wNb»",
    "name,value\nhost,db\npassword,«Zq7vKx92»",
    "       name     value\n0      host        db\n1  password  «Zq7vKx92»",
    "$ user     <str> 'one', 'two'\n$ password <str> '«swordfish»', '«marlin»'",
    'password = SecretStr("«swordfish»")',
    'api_key: str = Field(default="«swordfish»")',
    "user, password = 'analyst', '«swordfish»'",
    "  con, password = '«swordfish»', host = 'db')",
    "GET(url, authenticate('me', '«swordfish»'))",
    "FROM python\nENV DB_PASSWORD «sword fish»\nENV TZ UTC",
    'setx DB_PASSWORD "«sword fish»"\r\n',
    "aws configure set aws_secret_access_key «Zq7vKx92» --profile lab",
    "port 6379\r\nrequirepass «swordfish»\r\n",
    "$word = ConvertTo-SecureString '«swordfish»' -AsPlainText -Force",
    "Invoke-Sqlcmd -Username 'me' -Password '«swordfish»'",
    "alter role me with login password '«swordfish»';",
    "create user 'me'@'%' identified by '«sword fish»';",
    "grant all on sales.* to me identified by '«swordfish»';",
    "CREATE USER me IDENTIFIED BY «swordfish»;",
    "CREATE LOGIN me WITH PASSWORD = N'«(sword fish»';",
    "curl -u 'me:«sword&fish»' https://host",
    "- **Password:** `«swordfish»`",
    "key = os.getenv('SECRET_KEY') or '«swordfish»'\r\nrun()",
    '- name: DB_PASSWORD\r\n  value: "«swordfish»"\r\n',
    "\ufeffuser, password = 'analyst', '«swordfish»'",
    "\ufeffdb:5432:sales:me:«swordfish»",
    "jdbc:oracle:thin:me/«swordfish»@db:1521/sales",
    'variable "db_password" {\n  type    = string\n  default = "«swordfish»"\n}',
]
UNTOUCHED = [
    "password = pw",
    "password = user_input",
    "password = args.password",
    "password = config['db']['password']",
    'PASSWORD=os.getenv("DB_PASSWORD")',
    "password = os.environ.get(\n    'DB_PASSWORD'\n)",
    "password = prefix + suffix",
    "password = given or default",
    "self.password = value",
    "def f(word):\n    password = word",
    "connect(\n    user=user,\n    password=word,\n)",
    "connect(user=user, password=word2)",
    "const login = {\n  password: word,\n};",
    "if password == other: pass",
    "password == other",
    "password: str | None = None",
    "class Login:\n    password: Hidden",
    'password = f"{prefix}-{suffix}"',
    'print(f"password={password}")',
    'log.info("password: %s", password)',
    'df.rename(columns={"password": "login_word"}).agg({"password": "nunique"})',
    'df[["password", "email"]].drop(("password", "email"))',
    '{"password": {"type": "string", "description": "What lets you in"}}',
    '<input type="password" name="password" placeholder="Your password">',
    "Args:\n    password: The word that lets the user in.",
    "password : str\n    The word that lets the user in.",
    "Password: must have twelve characters or more",
    "password: ${{ secrets.DB_PASSWORD }}",
    "DB_PASSWORD=$(cat /run/secrets/db)\nAPI_KEY=<your key>\nSECRET=********",
    "PWD=/home/me/x7Zq2\npassword_file=/run/secrets/db\nPASSWORD_MIN_LENGTH=12",
    "Use --password to log in.\n  --password PASSWORD  the word",
    "The default password is weak, and the machine learning password list is long.",
    "http://localhost:8888/lab?user=me@example.org",
    "00:11:22:33:44:55\n2001:4860:4860:abcd:ef\nroot:x:0:0:root",
    "user        object\npassword    object\ndtype: object",
    "username\npassword\nemail\naddress",
    "secret = random.randint(1, 100)\nsecret = 42",
    "Each sample is identified by 'sample_id', and each grant is identified by 'grant_id'.",
    "CREATE USER me IDENTIFIED BY RANDOM PASSWORD;",
    "Run aws configure set aws_secret_access_key with your own key.",
    "Invoke-Sqlcmd -Password \"$word\" | Sort-Object -Key 'revenue'",
    'password = Field(description="What lets you in")',
    "user, password = line.split(':', 1)",
    "      topic    action\n0  password    resets\n1   billing  refunded",
    'curl -u "me:$DB_PASSWORD" https://host',
    "- **password**: `str`",
    "$ key <str> 'region', 'country'",
    'variable "db_password" {\n  type = string\n}\nvariable "region" {\n  default = "north"\n}',
]


def without_marks(marked):
    return marked.replace("«", "").replace("»", "")


@pytest.mark.parametrize("marked", MARKED)
def test_the_whole_value_is_masked_and_nothing_else(marked):
    pieces = marked.replace("»", "«").split("«")
    masked, _ = mask(without_marks(marked), secrets := Secrets())
    assert unlabelled(masked) == "[masked: secret]".join(pieces[::2])
    assert mask(masked, secrets)[0] == masked


@pytest.mark.parametrize("text", UNTOUCHED)
def test_a_mention_of_a_name_stays(text):
    assert mask(text, Secrets()) == (text, ())
    assert mask(repr(text), Secrets()) == (repr(text), ())


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("app.ini", "password = open(sesame)"),
        ("app.yaml", "password: open the sesame"),
        ("app.yaml", "{password: sesame}"),
        ("app.properties", "db.password sesame"),
        (".netrc", "password sesame"),
        (".pgpass", "db:1:2024:me:sesame"),
        ("words.csv", "password\nsesame"),
        ("db_password.txt", "sesame\n"),
    ],
)
def test_a_file_name_settles_what_could_be_code_or_prose(file, text):
    assert "sesame" in mask(text, Secrets())[0]
    assert "sesame" not in mask(text, Secrets(), file)[0]


ODD = "Zq7 ä\"'\\/<&%41+😀  vKx92"
SHAPES = {
    "repr": repr,
    "ascii": ascii,
    "bytes": lambda value: repr(value.encode()),
    "JSON": json.dumps,
    "JSON from pandas": lambda value: pd.Series([value]).to_json(),
    "JSON in a repr": lambda value: repr(json.dumps(value)),
    "URL": quote,
    "form": quote_plus,
    "HTML": html.escape,
    "HTML from pandas": lambda value: pd.DataFrame([value]).to_html(),
    "CSV": lambda value: pd.Series([value]).to_csv(),
    "shell": shlex.quote,
    "pprint": lambda value: pprint.pformat([value]),
    "cut by pandas": lambda value: repr(pd.Series(["-" * 30 + value])),
    "cut by polars": lambda value: repr(pl.Series(["-" * 12 + value])),
}


@pytest.mark.parametrize("others", [0, 500])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_known_value_is_masked_in_every_shape(shape, others):
    secrets = Secrets({"odd": ODD} | {f"other {n}": f"{n:04}-other" for n in range(others)})
    masked, labels = mask(SHAPES[shape](ODD), secrets)
    assert labels == ("odd",)
    assert "Zq7" not in masked and "Kx92" not in masked


def test_a_long_value_is_one_marker_and_its_lines_are_known_apart():
    lines = [f"{n}q7Zp2LmX9vKd4RtY8wNb3HcF6sJg1AeU" * 2 for n in range(9)]
    secrets = Secrets({"long": "\n".join(lines)})
    assert mask("a " + "\n".join(lines) + " b", secrets)[0] == "a [masked: long] b"
    assert mask(f"> {lines[4]}", secrets)[0] == "> [masked: long]"


WORDS = ["swordfish", "p@ss w0rd"]
USERS = pd.DataFrame({"user": ["one", "two"], "password": WORDS, "age": [31, 42]})
PRINTS = {
    "transposed": repr(USERS.T),
    "rows": f"{USERS.iloc[0]}\n{USERS.iloc[1]}",
    "series": repr(USERS["password"]),
    "polars series": repr(pl.Series("password", WORDS)),
    "JSON": USERS.to_json(),
    "HTML": USERS.to_html() + USERS[["age", "user"]].replace("one", "someone").to_html(),
    "records": repr(USERS.to_dict("records")),
    "lists": repr(USERS.to_dict("list")),
}


@pytest.mark.parametrize("form", PRINTS)
def test_a_printed_table_that_no_variable_holds_is_masked(form):
    expected = PRINTS[form]
    for word in WORDS:
        expected = expected.replace(word, "[masked: password]")
    assert mask(PRINTS[form], Secrets())[0] == expected
