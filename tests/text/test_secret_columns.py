import pandas as pd
import polars as pl
import pytest

from notebook_chat.text.secrets import mask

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
    "pandas": repr,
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
    assert mask(text, {}) == (expected, ("password",))
    assert mask(expected, {})[0] == expected


def test_a_typed_table_is_masked():
    text = "| host | API key |\n|---|---|\n| a | abcdef |\n\nuser,price(eur),db_pass\nme,1,hunter2!"
    expected = text.replace("abcdef", "[masked: API key]").replace("hunter2!", "[masked: db_pass]")
    assert mask(text, {})[0] == expected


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
        "    return password\n    return username",
        "user,password\n\nfirst,second",
    ],
)
def test_other_tables_prose_and_code_are_untouched(text):
    assert mask(text, {}) == (text, ())
