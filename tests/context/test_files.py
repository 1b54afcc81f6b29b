import os
import pickle
import random
from pathlib import Path

import chardet
import nbformat
import pytest
from PIL import Image

from benchmarks.encodings import WORDS, table
from notebook_chat.context import files
from notebook_chat.errors import ChatError

FRENCH = "nom;ville;prix\nRenée;Besançon;12,50 €\nZoë;Orléans;8,00 €\nHélène;Nîmes;3,20 €\n"
CHINESE = "姓名,城市,备注\n张三,北京,今天的天气很好\n李四,上海,我们明天去公司开会\n"
JAPANESE = "名前,都市,メモ\n田中,東京,今日はいい天気です\n鈴木,大阪,明日は会社に行きます\n"
RUSSIAN = "имя;город;заметка\nИван;Москва;сегодня хорошая погода\nОльга;Казань;завтра на работу\n"


@pytest.fixture
def read(ask, monkeypatch):
    monkeypatch.setattr(files, "_MOST_READ", 100_000)

    def read(data, name="a.txt"):
        Path(name).write_bytes(data)
        return ask(f"@{name}")[0][0]

    return read


def test_a_notebook_gives_its_cells_and_not_its_outputs(read):
    output = nbformat.v4.new_output("display_data", {"image/png": "A" * 200_000})
    cells = [
        nbformat.v4.new_code_cell("plot()", outputs=[output]),
        nbformat.v4.new_markdown_cell("# End"),
    ]
    saved = nbformat.writes(nbformat.v4.new_notebook(cells=cells)).encode()
    assert read(saved, "other.ipynb").text == (
        "A notebook, without its outputs:\n\n"
        "--- cell 1 (code)\nplot()\n\n--- cell 2 (markdown)\n# End"
    )
    with pytest.raises(ChatError, match="cannot be read as a notebook"):
        read(b"<<<<<<< HEAD\n" + saved, "conflict.ipynb")


def test_a_column_of_passwords_is_masked_to_the_end_of_what_is_attached(read):
    attachment = read(b"user;password\r\n" + b"somebody;swordfish\r\n" * 20_000)
    assert attachment.clipped and "somebody;[masked: password]" in attachment.text
    assert "sw" not in attachment.text.replace("password", "")


def test_paths_in_sentences(ask, monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    Path("data").mkdir()
    for name in ("data/a-1.csv", "my file.csv", "销售.csv"):
        Path(name).write_text("x")
    prompt = 'See @data/a-1.csv. And @"my file.csv", 看@销售.csv的内容 (@~/销售.csv) @data/.'
    assert [(a.name, a.text) for a in ask(prompt, {"data": 1})[0]] == [
        ("@data/a-1.csv", "x"),
        ('@"my file.csv"', "x"),
        ("@销售.csv", "x"),
        ("@~/销售.csv", "x"),
        ("@data/", "A folder of 1 entries:\na-1.csv"),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((FRENCH, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")),
        (
            "ville;avis\nBesançon;Très bon accueil, la chambre était propre et à côté du château\n",
            "cp1252",
        ),
        *((CHINESE, name) for name in ("utf-8", "utf-16", "gbk")),
        ("id,name\n1,张三\n2,李四\n", "gbk"),
        (JAPANESE, "cp932"),
        (RUSSIAN, "cp1251"),
        ("이름,도시\n김철수,서울\n", "cp949"),
        ("姓名,城市\n张三,北京\n", "gbk"),
        *((f"id,value\n1,{cell}\n", "cp1252") for cell in ("François", "Müller")),
    ],
    ids=lambda value: value[:9].encode("ascii", "ignore").decode(),
)
def test_files_as_windows_saves_them(read, text, encoding):
    saved = text.replace("\n", "\r\n")
    *guess, body = read(saved.encode(encoding)).text.split(".)\n")
    assert body == text
    assert bool(guess) == (not encoding.startswith("utf"))
    assert text * 300 in read((saved * 3000).encode(encoding)).text


@pytest.mark.parametrize("shift", range(4))
@pytest.mark.parametrize(
    ("unit", "encoding"),
    [("今天天气很好", "utf-8"), ("好😀", "utf-8"), ("good 😀 day ", "utf-16"), (CHINESE, "gbk")],
    ids=["chinese", "emoji", "utf-16", "gbk"],
)
def test_a_character_across_the_read_limit(read, unit, encoding, shift):
    data = ("a" * shift + unit * 20_000).encode(encoding)
    attachment = read(data)
    assert attachment.clipped
    assert attachment.text.startswith(f"(The start of a file of {len(data):,} bytes.)\n")
    assert f".)\n{'a' * shift}{unit * 100}" in attachment.text


@pytest.mark.parametrize(
    "text",
    [
        "é",
        FRENCH * 2 + "a stray \0 byte",
        "\x1b[31m✗ failed\x1b[0m\n" * 9,
        "±§¶ ░▒▓ ←→ a\u200bЖ中ק\n" * 9,
        "\x1b[32mINFO\x1b[0m started\n" * 9,
        "1/9\b\b\b2/9\b\b\b",
        "a\x01b\x01c\n\x1a",
        "{}[];" * 99,
        'dots = "[.。．｡]"\n',
    ],
)
def test_untidy_utf_8_is_still_utf_8(read, text):
    assert read(text.encode()).text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(FRENCH, "cp1252"), ("1,20 °C\n", "cp1252"), ("日期,销售额\n2024-01-01,100\n", "gbk")],
)
def test_an_encoding_that_few_letters_show_is_named(read, text, encoding):
    assert read(text.encode(encoding)).text.startswith("(Not UTF-8; read as ")


@pytest.mark.parametrize(("text", "encoding"), [(FRENCH, "utf-8"), (RUSSIAN * 9, "cp1251")])
def test_a_long_file_that_begins_in_ascii(ask, text, encoding):
    Path("a.csv").write_bytes(("2024-01-01,100\n" * 20_000 + text).encode(encoding))
    assert ask("@a.csv")[0][0].text.endswith(text)


@pytest.mark.parametrize("encoding", [*WORDS, "utf-16"])
def test_the_user_is_told_of_any_encoding_but_utf_8(ask, encoding):
    text = table(WORDS.get(encoding, WORDS["gbk"]), rows=20, columns=3, seed=0)
    Path("a.txt").write_bytes(text.encode(encoding))
    (attachment,), (note,) = ask("@a.txt")
    assert attachment.text.endswith(text)
    name = note.removeprefix("@a.txt: Not UTF-8; read as ").removesuffix(".")
    assert text.encode(encoding).decode(name) == text


def test_utf_8_needs_no_note_and_a_stray_byte_gets_one(ask):
    for start in (b"", b"\xef\xbb\xbf"):
        Path("a.txt").write_bytes(start + FRENCH.encode())
        assert ask("@a.txt")[1] == []
    for copies, told in ((1, "Not UTF-8"), (2000, "not valid utf-8 were replaced")):
        Path("a.txt").write_bytes(FRENCH.encode() * copies + b"\xe9\n")
        assert told in ask("@a.txt")[1][0]


def test_an_encoding_that_python_lacks_is_refused(read, monkeypatch):
    monkeypatch.setattr(chardet, "detect", lambda data: {"encoding": "EUC-TW"})
    with pytest.raises(ChatError, match="encoding cannot be told"):
        read(b"\xc4\xa1")


@pytest.mark.parametrize(("protocol", "name"), [(0, "a.pkl"), (2, "a.bin"), (5, "model")])
def test_a_pickle_is_refused(read, protocol, name):
    with pytest.raises(ChatError, match="is a pickle"):
        read(pickle.dumps(list(range(1000)), protocol), name)


@pytest.mark.parametrize(
    ("name", "mention"),
    [
        ("raw data.txt", "@'raw data.txt'"),
        ("raw data.txt", "@‘raw data.txt’"),
        ("raw data.txt", "@raw data.txt"),
        ("data(1).txt", "@data(1).txt"),
        ("data (1).tar.txt", "@data (1).tar.txt"),
        ("data[2] R&D, O'Neil.txt", "@data[2] R&D, O'Neil.txt"),
        ("Shot 9.41.07\u202fAM.txt", '@"Shot 9.41.07 AM.txt"'),
        ("Shot 9.41.07\u202fAM.txt", "@Shot 9.41.07\u202fAM.txt"),
        ("cafe\u0301 [1].txt", '@"caf\u00e9 [1].txt"'),
        ("caf\u00e9.txt", "@cafe\u0301.txt"),
    ],
)
def test_names_as_people_type_them(ask, name, mention):
    Path(name).write_text("x")
    prompt, variables = f"Is ({mention}) like b.txt? It's odd.", {"data": 1, "raw": 2}
    attachments, notes = ask(prompt, variables)
    assert ([(each.name, each.text) for each in attachments], notes) == ([(mention, "x")], [])
    os.remove(name)
    assert ask(prompt, variables, attachments)[0] == attachments


def test_a_variable_in_place_of_a_missing_copy_is_told(ask):
    assert "what follows @data was not applied" in ask("@data(1).csv", {"data": 1})[1][0]


def test_a_jfif_photo(ask):
    Image.new("RGB", (30, 20)).save("a.jfif")
    assert ask("@a.jfif")[0][0].image.media_type == "image/jpeg"


def test_an_empty_file_says_so(read):
    assert read(b"").text == "(The file is empty.)"


@pytest.mark.parametrize(
    "data",
    [bytes(1000), random.Random(0).randbytes(200_000), b"PAR1\x15\x04\x00\x00" * 50],
    ids=len,
)
def test_a_binary_file_is_refused(read, data):
    with pytest.raises(ChatError, match=r"a\.txt is a binary file"):
        read(data)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_refused_without_being_opened(ask):
    os.mkfifo("pipe")
    with pytest.raises(ChatError, match="pipe is a pipe"):
        ask("@pipe")


def test_an_image_file(ask):
    Image.new("RGB", (30, 20)).save("a.JPG")
    image = ask("@a.JPG")[0][0].image
    assert (image.name, image.media_type, image.width) == ("@a.JPG", "image/jpeg", 30)
    os.truncate("a.JPG", 30_000_000)
    with pytest.raises(ChatError, match="limit is 25 MB"):
        ask("@a.JPG")


def test_an_env_file_gives_its_names_and_no_secret(read):
    text = read(b"HOST=db\r\nDB_PASSWORD=swordfish\r\nLAB_API_KEY='a b'\r\n", ".env").text
    assert text == (
        "HOST=db\nDB_PASSWORD=[masked: DB_PASSWORD]\nLAB_API_KEY='[masked: LAB_API_KEY]'\n"
    )
