import pandas as pd
import polars as pl
import pytest

from notebook_chat.text.secrets import Secrets, mask

PASSWORDS = ["swordfish", "p@ss, w0rd", "hunter2-Zx81"]
USERS = pd.DataFrame(
    {"user name": ["one", "two, 2", "three"], "password": PASSWORDS, "age": [31, 42, 53]}
)
FORMS = {
    "csv": lambda table: table.to_csv(index=False),
    "csv with an index, from Windows": lambda table: table.to_csv(lineterminator="\r\n"),
    "quoted csv": lambda table: table.to_csv(index=False, quoting=1),
    "semicolons under a title": lambda table: "Users\n\n" + table.to_csv(sep=";"),
    "tabs": lambda table: table.to_csv(sep="\t", index=False),
    "csv with notes of several lines": lambda table: table.assign(n="a\n\nb,c\nd").to_csv(),
    "csv with odd headings": lambda table: table.assign(**{"n(s)": 1}).to_csv(index_label="#"),
    "pandas": repr,
    "pandas with no index": lambda table: table.to_string(index=False),
    "pandas in groups": lambda table: repr(table.assign(g=1).set_index(["g", "age"])),
    "pandas with named columns": lambda table: repr(table.rename_axis(columns="field")),
    "pandas with a named index": lambda table: repr(table.set_index("user name")),
    "pandas, wrapped": lambda table: table.to_string(line_width=30),
    "pandas, with rows left out": lambda table: pd.concat([table] * 9).to_string(max_rows=6),
    "polars": lambda table: repr(pl.DataFrame(table.to_dict("list"))),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [0, 2, 1]])
def test_a_column_of_passwords_is_masked_and_nothing_else(form, order):
    text = FORMS[form](USERS.iloc[:, order]) + "\nWhat is wrong, do you think, here?"
    expected = text
    for password in PASSWORDS:
        expected = expected.replace(password, "[masked: password]")
    assert mask(text, Secrets()) == (expected, ("password",))
    assert mask(expected, Secrets())[0] == expected


@pytest.mark.parametrize(
    "template",
    [
        "| host | password |\n|---|---|\n| a | `{0}` |\n| b | {0} |",
        " id | user | password\n----+------+----------\n  1 | me   | {0}\n(1 row)",
        "id  password   user\n--  ---------  ----\n1   {0}  me",
        "id|user|password\n1|me|{0}",
        "name(s),password,note\nme,{0}\nyou,{0},hello",
        "│ id │ password │\n├────┼──────────┤\n│ 1  │ {0} │",
        "\ufeffpassword,user\n\n{0},me\n\n{0},you",
        "Accounts,,\n,secrets,\nuser,password,age\nme,{0},1",
        "user, password, age\nme, {0}, 1\nWhat is wrong, do you think, here?",
    ],
)
def test_tables_that_other_programs_print_are_masked(template):
    assert mask(template.format("swordfish"), Secrets())[0] == template.format("[masked: password]")


@pytest.mark.parametrize("form", FORMS)
def test_a_row_that_speaks_of_a_password_is_no_heading(form):
    subjects = ["Printer jam", "Reset password", "secret", "VPN is down", "New laptop"]
    text = FORMS[form](pd.DataFrame({"user name": list("abcde"), "age": subjects, "s": "open"}))
    assert mask(text, Secrets()) == (text, ())


@pytest.mark.parametrize(
    "text",
    [
        "id,key,token\n1,customer,hello\n2,0123456789abcdef0123456789abcdef,world",
        "user,has_password,password_length\nme,True,1234",
        "user,password\nme,\nyou,NaN\nthem,None",
        "Hello, I forgot my password\nThanks, everybody",
        "It needs a name, password\nThanks, everybody",
        "def login(user,password,\n          host,port1234,",
        "login(\n    user, password,\n    host, timeout,\n)",
        "names = [\n    'user',\n    'password',\n    'timeout',\n]",
        "connect(\n\tpassword,\n\ttimeout,\n)",
        "    import grp, pwd\nexcept ImportError:",
        "def f():\n\treturn password\n\tprint(value)\n\tfoo = 1",
        "cat a.txt | grep password\ncat b.txt | grep username",
        "name,subject,status\na,,open\nb,Reset password,open\nc,VPN is down,open",
        "host,failed_password\na,1234\nb,0.250000",
        "| field | type |\n|---|---|\n| password | string |\n| email | string |",
        "| provider | API key |\n|---|---|\n| openai | `OPENAI_API_KEY` |",
        "    import pwd\nexcept ImportError:\n    pwd = None",
        "    return password\n    return username",
        "user,password\n\n\n\nfirst,second",
    ],
)
def test_other_tables_prose_and_code_are_untouched(text):
    assert mask(text, Secrets()) == (text, ())
