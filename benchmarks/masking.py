"""How the cost of masking grows with a text, and what a search of the namespace costs.

Run as `python -m benchmarks.masking`.
"""

import time
from collections.abc import Callable, Iterator
from statistics import median

import pandas as pd

from benchmarks.measuring import print_table
from notebook_chat.agent.settings import PlainSettings
from notebook_chat.agent.workspace import Workspace
from notebook_chat.text.secrets import Secrets, mask
from tests.support.environment import no_providers

SIZE = 100_000


def repeated(part: str, opening: str = "", closing: str = "") -> Callable[[int], str]:
    """A # in the part becomes its number."""

    def text(size: int) -> str:
        count = size // len(part.replace("#", "000000"))
        return opening + "".join(part.replace("#", f"{n:06}") for n in range(count)) + closing

    return text


TEXTS = {
    "Prose": repeated("The key to a good password is its length, they say. "),
    "Code": repeated("def login(user, password):\n    token = fetch(key=user)\n"),
    "A .env file of secrets": repeated("DB_PASSWORD=Zq7(#\n"),
    "A CSV file of secrets": repeated("me,Zq7(#\n", "user,password\n"),
    "JSON of secrets on one line": repeated('{"password": "Zq7(#"}, '),
    "`key a(a(a(…) x`": repeated("a(", "key ", ") x"),
    "`password` headings in a row": repeated("password,", "", "\n" + "a,b\n" * 1000),
    "`password` headings, one a line": repeated("password\n"),
    "Tables with no rows": repeated("user,password\n\n\n\n"),
    "Aligned headings": repeated("password  ", "", "\n" + "x\n" * 1000),
    "`password=password=…`": repeated("password="),
    "Keys that open a block": repeated("password:\n"),
    "Quotes that do not close": repeated('password="a\n'),
    "Triple quotes that do not close": repeated("password='''a\\'\n"),
    "Escaped quotes": repeated("password=\\'", "'"),
    "Tags that do not close": repeated("<password><![CDATA["),
    "SQL that does not end": repeated("grant to identified password ' "),
    "URLs with no host": repeated("://a:", "", "@"),
    "Escapes of every kind": repeated("\\\\%25+&amp;\"\"''"),
    "Ellipses": repeated("Zq7(0000..."),
    "One letter": repeated("a", "password="),
    "Spaces": repeated(" ", "password", "x"),
}


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - began) * 1000


def known(count: int) -> Secrets:
    return Secrets({f"password {n}": f"{n:04x}-Zq7vKx92" for n in range(count)})


def texts() -> Iterator[tuple[object, ...]]:
    mask("user,password\npassword=warm <a/>", known(1))
    for name, make in TEXTS.items():
        usual = min(milliseconds(mask, make(SIZE), known(10)) for _ in range(3))
        large = milliseconds(mask, make(10 * SIZE), known(10))
        yield name, usual, large, large / usual, milliseconds(mask, make(SIZE), known(50_000))


def namespaces() -> Iterator[tuple[object, ...]]:
    words = pd.Series([f"Zq7({n}" for n in range(20_000)], dtype=object)
    cases: dict[str, dict[str, object]] = {
        "Empty": {},
        "5,000 numbers and strings": {f"v{n}": n % 2 or str(n) for n in range(5000)},
        "5,000 dicts of 20 keys": {f"v{n}": {f"k{k}": k for k in range(20)} for n in range(5000)},
        "200 tables": {f"v{n}": pd.DataFrame({"a": [1], "b": ["x"]}) for n in range(200)},
        "10 million rows of passwords": {
            "v0": pd.DataFrame({"password": pd.concat([words] * 500)})
        },
        "A million dicts in a list": {"v0": [{"id": n, "name": "x"} for n in range(1_000_000)]},
    }
    for name, variables in cases.items():
        workspace, cells = Workspace(PlainSettings()), []
        workspace.secrets.search()
        workspace.host.take_new_code = lambda held=cells: "\n".join(held)
        workspace.host.variables = lambda held=variables: held
        first = milliseconds(workspace.secrets.search)
        warm = median(milliseconds(workspace.secrets.search) for _ in range(21))
        cells.append("v0")
        yield name, first, warm, milliseconds(workspace.secrets.search)


if __name__ == "__main__":
    with no_providers():
        heading = "100 kB, ms", "1 MB, ms", "Ratio", "100 kB with 50,000 known values, ms"
        print_table(("Text", *heading), list(texts()))
        heading = "First search, ms", "Again, ms", "After a cell that names one, ms"
        print_table(("Variables", *heading), list(namespaces()))
