"""How often a CSV file in each encoding is read right. The rows are model-written.

Run as `python -m benchmarks.encodings`.
"""

import random

import chardet

from benchmarks.measuring import print_table
from notebook_chat.context.files import _decode
from notebook_chat.errors import ChatError

# For each encoding: the header, then names, towns and remarks to draw rows from.
WORDS = {
    "cp1250": (
        "imię;miasto;uwagi",
        "Łukasz Wójcik,Małgorzata Dąbrowska,Paweł Zieliński,Anna Nowak,Józef Woźniak",
        "Łódź,Kraków,Gdańsk,Warszawa,Świnoujście",
        "przesyłka dotarła z opóźnieniem,klient prosi o fakturę,zamówienie zostało opłacone",
    ),
    "cp1251": (
        "имя;город;заметка",
        "Иван Петров,Ольга Смирнова,Юрий Козлов,Анна Волкова,Пётр Соколов",
        "Москва,Казань,Пермь,Самара,Новосибирск",
        "посылка пришла с опозданием,клиент просит счёт,заказ уже оплачен",
    ),
    "cp1252": (
        "prénom;ville;remarque",
        "Hélène Lefèvre,François Martin,Zoë Durand,Renée Petit,Jérôme Noël",
        "Besançon,Orléans,Nîmes,Paris,Saint-Étienne",
        "colis arrivé en retard,le client a payé 20 €,commande déjà réglée",
    ),
    "cp1253": (
        "όνομα;πόλη;σχόλιο",
        "Γιώργος Παππάς,Μαρία Νικολάου,Άννα Γεωργίου,Νίκος Δημητρίου,Ελένη Βλάχου",
        "Αθήνα,Πάτρα,Θεσσαλονίκη,Άρτα,Ηράκλειο",
        "το δέμα έφτασε αργά,ο πελάτης ζητά τιμολόγιο,η παραγγελία πληρώθηκε",
    ),
    "cp1254": (
        "adı;şehir;açıklama",
        "Ayşe Yılmaz,Çağrı Öztürk,Mehmet Şahin,Gül Doğan,İbrahim Aydın",
        "İstanbul,Eskişehir,Muğla,Ankara,Diyarbakır",
        "kargo geç ulaştı,müşteri fatura istiyor,siparişin ödemesi yapıldı",
    ),
    "big5": (
        "姓名;城市;備註",
        "陳志明,林淑芬,黃俊傑,張雅婷,李建宏",
        "臺北,高雄,臺中,新竹,花蓮",
        "包裹延遲送達,客戶要求開立發票,訂單已經付款",
    ),
    "gbk": (
        "姓名;城市;备注",
        "张伟,王芳,李娜,刘强,陈静",
        "北京,上海,广州,成都,武汉",
        "包裹延迟送达,客户要求开发票,订单已经付款",
    ),
    "cp932": (
        "名前;都市;メモ",
        "田中太郎,鈴木花子,佐藤健,高橋美咲,伊藤誠",
        "東京,大阪,札幌,福岡,名古屋",
        "荷物が遅れて届きました,請求書を希望しています,支払いは済んでいます",
    ),
    "cp949": (
        "이름;도시;비고",
        "김철수,이영희,박민준,최수진,정우성",
        "서울,부산,대구,인천,광주",
        "배송이 늦게 도착했습니다,고객이 영수증을 요청합니다,결제가 완료되었습니다",
    ),
}
TRIES = 10


def table(words: tuple[str, ...], rows: int, columns: int, seed: int) -> str:
    chance = random.Random(seed)
    lines = [";".join(["id", *words[0].split(";")[:columns], "total"])]
    for number in range(rows):
        cells = (chance.choice(each.split(",")) for each in words[1 : columns + 1])
        lines.append(f"{number};{';'.join(cells)};{chance.randrange(10**5) / 100}")
    return "\n".join(lines) + "\n"


def outcome(text: str, encoding: str, stray: bytes = b"") -> str:
    try:
        note, read = _decode(text.replace("\n", "\r\n").encode(encoding) + stray, "a.csv")
    except ChatError:
        return "refused"
    return "right" if read.startswith(text) else "named" if note else "unsaid"


def results(name: str, cases: list[tuple[tuple[str, ...], str, bytes]]) -> list[str]:
    row = [name]
    for rows, columns in ((3, 2), (200, 2), (3, 3), (200, 3)):
        seen = [
            outcome(table(words, rows, columns, seed), encoding, stray)
            for seed, (words, encoding, stray) in enumerate(cases)
        ]
        row.append(", ".join(f"{seen.count(each)} {each}" for each in sorted(set(seen))[::-1]))
    return row


if __name__ == "__main__":
    rows = [results(name, [(words, name, b"")] * TRIES) for name, words in WORDS.items()]
    for name, stray in (("utf-8", b""), ("utf-16", b""), ("utf-8", b"\xe9\r\n")):
        cases = [(words, name, stray) for words in WORDS.values()]
        rows.append(results(name + ", one stray byte" * bool(stray), cases))
    heading = "3 rows of names", "200 rows of names", "3 with remarks", "200 with remarks"
    print_table((f"chardet {chardet.__version__}", *heading), rows)
