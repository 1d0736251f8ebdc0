"""Headers as hospitals really send them: what is stored, and what the report must then say."""

YAMADA = "Yamada^Tarou=山田^太郎=やまだ^たろう"
ABSENT = dict.fromkeys(
    ["PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate"]
) | {"StudyTime": None, "SeriesInstanceUID": None}


def named(character_set, stored, expected):
    return {"SpecificCharacterSet": character_set, "PatientName": stored}, {"PatientName": expected}


UNTIDY = {
    "missing type 2": (ABSENT, {k: "" for k in ABSENT if k != "SeriesInstanceUID"}),
    "no patient ID": ({"PatientID": None}, {"PatientID": ""}),
    "spelt out": (
        {"PatientSex": "Male", "PatientBirthDate": "1960-01-01", "StudyTime": "10:10:10"},
        {"PatientSex": "M", "PatientBirthDate": "19600101", "StudyTime": "101010"},
    ),
    "unreadable": (
        {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "01/02/2024"}
        | {"StudyTime": "25:00", "PatientAge": "65", "TimezoneOffsetFromUTC": "BST"},
        {"PatientSex": "", "PatientBirthDate": "", "StudyDate": "", "StudyTime": ""}
        | {"PatientAge": None, "TimezoneOffsetFromUTC": None},
    ),
    "too long": (
        {"PatientName": "N" * 90 + "^A", "AccessionNumber": "A" * 17, "StudyID": "S" * 17}
        | {"StudyDescription": "D" * 200, "ReferringPhysicianName": "a^b^c^d^e^f^g"},
        {"PatientName": "N" * 64, "AccessionNumber": "", "StudyID": ""}
        | {"StudyDescription": "D" * 64, "ReferringPhysicianName": "a^b^c^d^e"},
    ),
    "too long in UTF-8": (
        {"SpecificCharacterSet": "ISO_IR 100", "StudyDescription": b"\xe9" * 64},
        {"StudyDescription": "é" * 32},
    ),
    "several values": (
        {"PatientName": "One^A\\Two^B", "AccessionNumber": "A1\\A2", "StudyDescription": "R\\L"}
        | {"PatientSex": "M\\F", "StudyDate": "20240101\\20240102"},
        {"PatientName": "One^A", "AccessionNumber": "", "StudyDescription": "R/L"}
        | {"PatientSex": "", "StudyDate": ""},
    ),
    "control characters": (
        {"PatientName": "Doe^J\0\0", "StudyDescription": "a\nb\tc", "AccessionNumber": "A1\r\n"},
        {"PatientName": "Doe^J", "StudyDescription": "a b c", "AccessionNumber": "A1"},
    ),
    "padded identity": (
        {"PatientID": " P-0042 \0", "IssuerOfPatientID": "NORTH\0"},
        {"IssuerOfPatientID": "NORTH"},
    ),
    "name in one piece": named(None, "Erin Example", "Erin Example"),
    "empty character set": named("", "Doe^J", "Doe^J"),
    "ISO_IR 6": named("ISO_IR 6", "Doe^J", "Doe^J"),
    "Latin-1": named("ISO_IR 100", b"M\xfcller^J\xf6rg", "Müller^Jörg"),
    "Latin-1 identity": (
        {"SpecificCharacterSet": "ISO_IR 100", "PatientID": b"\xc41", "IssuerOfPatientID": b"\xd6"},
        {"PatientID": "Ä1", "IssuerOfPatientID": "Ö"},
    ),
    "Cyrillic": named("ISO_IR 144", "Иванов^Иван".encode("iso8859-5"), "Иванов^Иван"),
    "UTF-8": named("ISO_IR 192", "Wang^Xiao=王^小東".encode(), "Wang^Xiao=王^小東"),
    "Japanese": named("\\ISO 2022 IR 87", YAMADA.encode("iso2022_jp"), YAMADA),
    "Japanese katakana": named(
        "ISO 2022 IR 13\\ISO 2022 IR 87",
        b"\xd4\xcf\xc0\xde^\xc0\xdb\xb3=\x1b$B;3ED\x1b(J^\x1b$BB@O:\x1b(J",
        "ﾔﾏﾀﾞ^ﾀﾛｳ=山田^太郎",
    ),
    "Japanese beyond 64 bytes": named(
        "\\ISO 2022 IR 87",
        "Mushanokouji^Saneatsu=武者小路^実篤=むしゃのこうじ^さねあつ".encode("iso2022_jp"),
        "Mushanokouji^Saneatsu=武者小路^実篤",
    ),
    "Chinese": named("GB18030", "Wang^Xiao=王^小东".encode("gb18030"), "Wang^Xiao=王^小东"),
    "Chinese with a backslash byte": named("GBK", b"\x81\x5c^\xcd\xf5", "乗^王"),
    "Chinese with escapes": named(
        "\\ISO 2022 IR 58",
        b"Zhang^Xiao=\x1b$)A\xd5\xc5^\x1b$)A\xd0\xa1\xb6\xab",
        "Zhang^Xiao=张^小东",
    ),
    "Korean": named(
        "\\ISO 2022 IR 149",
        b"Hong^Gildong=\x1b$)C\xfb\xf3^\x1b$)C\xd1\xce\xd4\xd7=\x1b$)C\xc8\xab^\x1b$)C\xb1\xe6\xb5\xbf",
        "Hong^Gildong=洪^吉洞=홍^길동",
    ),
    "undeclared Latin-1": named(None, b"M\xfcller^J", "Müller^J"),
    "undeclared UTF-8": named(None, "Müller^J".encode(), "MÃ¼ller^J"),
    "undeclared Japanese": named(None, "A^B=山田".encode("iso2022_jp"), "A^B=$B;3ED"),
    "misspelt": named("ISO IR 192", "Müller^J".encode(), "Müller^J"),
    "named as on the web": named("UTF-8", "Müller^J".encode(), "Müller^J"),
    "unknown": named("KLINGON", b"M\xfcller^J", "Müller^J"),
    "contradictory": named("ISO_IR 192\\ISO_IR 100", "Müller^J".encode(), "Müller^J"),
    "Latin-1 called UTF-8": named("ISO_IR 192", b"M\xfcller^J", "M\ufffdller^J"),
    "UTF-8 called Latin-1": named("ISO_IR 100", "Müller^J".encode(), "MÃ¼ller^J"),
    **{
        f"Python's {codec}": named(codec, "Doe^J", "Doe^J")
        for codec in ("utf-16", "cp037", "hex", "punycode", "rot13", "undefined")
    },
}
