"""Texts on which a converted tokenizer must give the original's ids.

They are the same on every run and machine. None spells a special token, which transformers
takes as that token by design, and the originals as text.
"""

import unicodedata
from collections.abc import Iterator
from itertools import cycle, islice

_PROSE = (
    "The ferry left the harbour an hour before the storm arrived.",
    "She planted three rows of beans, and the rabbits ate two of them.",
    "Nobody in the village could remember when the clock had last been right.",
    "If the function fails, it returns an empty list and writes a warning.",
    "Is it cheaper to repair the old bridge, or to build a new one?",
    "We didn't think they'd come, but it's late and they're still here.",
    "The committee met on Tuesday, 4 March 2025, and approved a budget of $1.2 million.",
    '"Turn left at the bakery," he said, "and follow the river (not the road)."',
    "Photosynthesis converts light, water and carbon dioxide into sugar and oxygen.",
    "Dr. O'Neill's well-known counter-example appeared in the U.S. edition only.",
    "A good map leaves most things out.",
    "What a terrible, wonderful, exhausting week!",
)

_LANGUAGES = (
    "Où est passé le garçon qui rêvait d'être pâtissier à Noël ?",
    "Zwölf große Bäume säumen die Straße über dem Fluss.",
    "¿Cuántos años tenía el niño cuando llegó a Logroño?",
    "A lição de amanhã não é tão difícil.",
    "Żółta łódź płynie wzdłuż brzegu.",
    "Řeka teče přes údolí až k městu.",
    "İzmir'de ılık bir yağmur yağıyor, IŞIKLAR sönük.",
    "På øya blåser det, og Þóra fær sér kaffi.",
    "Người Việt thường uống cà phê sữa đá vào buổi sáng.",
    "Ọjọ́ àìkú ni wọ́n ń lọ sí ọjà.",
    "Ο ΔΡΟΜΟΣ προς τη θάλασσα είναι στενός, ᾄδει ὁ ποιητής.",
    "Ёжик нашёл тёплый край под старой ёлкой.",
    "Її подвір'я заросло ґроном винограду.",
    "Գետը հոսում է քաղաքի միջով և լռում։",
    "მდინარე ქალაქში მიედინება.",
    "הַיֶּלֶד קוֹרֵא ספר בגינה.",
    "ذَهَبَ المُعَلِّمُ إلى السوق في الصباح ١٢٣.",
    "بچه\u200cها به مدرسه می\u200cروند.",
    "लड़की बाज़ार से ताज़े फल ख़रीद रही है।",
    "নৌকাটি নদীর ওপারে পৌঁছে গেল।",
    "பொழுது விடிந்ததும் கோழி கூவியது.",
    "അവന്\u200d പുഴയോരത്ത് നടന്നു.",
    "ශ්\u200dරී ලංකාවේ කෝපි රසයි.",
    "น้ำในแม่น้ำกำลังขึ้นสูง",
    "ຂ້ອຍມັກດື່ມນ້ຳເຢັນ",
    "ខ្ញុំចូលចិត្តអានសៀវភៅ",
    "မြစ်ကမ်းမှာ လမ်းလျှောက်တယ်",
    "བོད་ཀྱི་རི་མཐོན་པོ།",
    "ወንዙ በከተማው መካከል ያልፋል።",
    "今天早上河边起了大雾，渡船没有开。",
    "這座橋已經有三百年的歷史了。",
    "駅前のパン屋でメロンパンを３つ買いました。",
    "오늘 아침에는 강가에 안개가 짙게 꼈다.",
    "Tokyo東京とSeoul서울, Москва-2024!",
)

_CHARACTERS = (
    "ﬁnal ﬂight, oﬃce, Ǆ ǅ ǆ, ĳ, ſ, ß ẞ",
    "Ｆｕｌｌ　ｗｉｄｔｈ １２３ ～ ＜ｓ＞ ＜ｍａｓｋ＞",
    "ｶﾞｷﾞｸﾞ ﾊﾟﾝ ｱｲｳ",
    "ㅋㅋㅋ ㅠㅠ ㄱㅏ 가ㄳ",
    "x² + ½ ≠ Ⅷ, ① ㎞ ㍿ ℃ № ™ … ‼",
    "\u212b \u2126 \u212a \uf900 \ufdfa \ufefb",
    "𝐁𝐨𝐥𝐝 𝓈𝒸𝓇𝒾𝓅𝓉 𝟙𝟚𝟛",
    "e\u0301 \u00e9 ｅ\u0301 ²\u0301 \u00a0\u0301 \u00b4 \u00a8",
    "\u0301 starts with a mark",
    "a\u0323\u0302 a\u0302\u0323 \u00e2\u0323 I\u0307 J\u030c",
    "Z\u0351\u0327a\u0300\u0316\u0352l\u0334\u0323g\u0301\u0301o",
    "“Curly” ‘quotes’ — dashes – and «guillemets» • § ¶",
    "▁literal ▁▁ marks▁ and Ġ Ċ ##ing @@ </w>▁",
    "𓀀𓀁 ᚠᚢᚦ ᏣᎳᎩ 𠜎𠜱 𓀀 a𓀁b",
    "\ue000\uf8ff \ufffd \uffff \U0010ffff",
    "🙂",
    "Good 🙂🙂 better 👍🏽 best 🎉!",
    "👩\u200d👩\u200d👧 🏳\ufe0f\u200d🌈 🇫🇷🇯🇵🇧",
    "❤\ufe0f ™\ufe0f ©\ufe0f 1\ufe0f\u20e3 ‼\ufe0f",
)

_TECHNICAL = (
    "0 7 42 007 1234567890 3.14159 -1e-5 1,000,000 0x1F 99%",
    "2031-12-09T23:59:60+05:30",
    "def area(r):\n    return math.pi * r ** 2  # m^2\n",
    "if (a != b && c <= d) {\r\n\treturn x->y[i++];\r\n}",
    "SELECT name, COUNT(*) FROM t WHERE id IN (1, 2) GROUP BY 1;",
    '{"key": [null, true, "a\\nb"], "camelCase_snake-kebab": {}}',
    '<p class="x">a &amp; b</p><br/> <S> <0x41> <|other|>',
    "https://example.org/a%20b?q=1&r=2#top me@example.org #tag @name",
    r"C:\Users\Public \frac{a}{b} ^[a-z]+\d*$",
    "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
    "I'LL he's 'tis rock'n'roll y'all've ''s",
    "madeupword0000 madeupword0001 unused",
    "pneumonoultramicroscopicsilicovolcanoconiosis" * 3,
)

_SHORT = ("", " ", "   ", "\n", "\t \r\n", "\x01", "a", "A", ".", " a", "a ", "  two  spaces  ")

# Every kind of space, and the controls and invisible characters that pass for one.
_GAPS = (
    "\t\n\v\f\r\x1c\x1f\x85\xa0\u1680\u2002\u2009\u2028\u2029\u202f\u205f\u3000"
    "\x00\x01\x1b\x7f\x9f\xad\u180e\u200b\u200c\u200d\u200e\u202e\u2060\ufeff"
)

_REPEATED = (".", "-", "!", "0", "a", "ha", " x", "\n", "あ")

# The start of a block in each of many scripts and symbol sets, all long assigned.
_BLOCKS = (
    *(0xA1, 0xC0, 0x100, 0x250, 0x2B0, 0x300, 0x3B1, 0x410, 0x5D0, 0x621, 0x915, 0xE01),
    *(0x1100, 0x1161, 0x1E00, 0x1F20, 0x2010, 0x2100, 0x2190, 0x2200, 0x2460, 0x2500),
    *(0x3041, 0x3131, 0x3300, 0x4E00, 0xAC00, 0xF900, 0xFB50, 0xFF01, 0xFF66, 0x1F600),
)


def _variations() -> Iterator[str]:
    for sentence in _PROSE[:4] + _LANGUAGES:
        yield unicodedata.normalize("NFD", sentence)
        yield sentence.upper()
    for gap in _GAPS:
        yield f"one{gap}two {gap} three{gap}{gap}四{gap}五"
        yield f"{gap}at both ends{gap}"
    for unit in _REPEATED:
        yield " ".join(unit * count for count in (2, 3, 5, 17))
    for start in _BLOCKS:
        block = "".join(map(chr, range(start, start + 24)))
        yield f"{block} {' '.join(block[::5])}"


def _mixtures(count: int) -> Iterator[str]:
    """Words from all the texts above, meeting neighbours that they never have in prose."""
    words = " ".join(_PROSE + _LANGUAGES + _CHARACTERS + _TECHNICAL[:-1]).split(" ")
    stride = 101  # far enough to land in another sentence, and mostly in another script
    drawn = (words[at * stride % len(words)] for at in range(count * 6))
    joints = cycle((" ", "", " ", "-", "  ", "", ", "))
    for _ in range(count):
        yield "".join(word + next(joints) for word in islice(drawn, 6))


_WRITTEN = _PROSE + _LANGUAGES + _CHARACTERS + _TECHNICAL + _SHORT
TEXTS: tuple[str, ...] = tuple(dict.fromkeys((*_WRITTEN, *_variations(), *_mixtures(60))))

PAIRS: tuple[tuple[str, str], ...] = (
    *zip(_PROSE[::2], _PROSE[1::2], strict=True),
    *zip(_LANGUAGES[::6], _CHARACTERS[::3], strict=False),
    ("ends with a space ", " starts with one"),
    ("", "The first text is empty."),
    ("a", "b"),
)


def masked(mask_token: str) -> tuple[str, ...]:
    """Texts with one mask each. None ends in whitespace, which fairseq's `fill_mask` strips."""
    texts = (
        "The capital of France is {}.",
        "The {} returns a value.",
        "{} is where the river ends.",
        "The river ends at the {}",
        "{}",
        "un{}able",
        "She said ({}) and left.",
        "Two spaces  {}  on each side.",
        "A tab\t{}\nand a newline.",
        "A no-break\u00a0{}\u00a0space.",
        "Le café est {} ce matin.",
        "今天的天气很{}。",
        "🙂{}🙂",
    )
    return tuple(text.format(mask_token) for text in texts)
