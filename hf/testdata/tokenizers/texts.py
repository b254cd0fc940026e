"""The text on which the test tokenizers are trained, and the lines and chats on which they are tried."""

import random

CORPUS = """\
The baker opens the shop at six, and the first loaves are gone by seven.
She doesn't think it's going to rain, but I'll take the coat; we've been wrong before.
What is the capital of the country? The capital is a small town on the river.
You are a helpful assistant. The user asks a question, and the system gives an answer.
A good film, a bad film: the story was great and the ending was terrible!
Please translate the following sentence, then explain each word in a list.
In 1987 the price rose from $12.50 to $1,024.75, which is 8098% more than 2026's.
def total(items):\n    return sum(item.price for item in items)\n\n\nif x <= 10 and y != 3:\n\tprint("hello, world")
for i := range rows {\n\t\tsums[i] += weights[i] * 0.5 // the running mean\n}\r\n
Le café était fermé, et l'élève a dû attendre à côté de l'hôtel.
Die Straße führt über die Brücke zum größten Gebäude.
Утром мы пошли к реке, и вода была холодной.
Ο δρόμος προς τη θάλασσα είναι μακρύς.
今天的天气很好，我们去公园散步。 猫が窓の外を見ています。 오늘 날씨가 좋습니다.
Thinking about the question, the reason is that there are other things in the morning.
""".splitlines(keepends=True)

SPECIAL = [
    "[CLS]", "[SEP]", "[MASK]", "[UNK]", "<s>", "</s>", "<unk>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|eot_id|>",
    "<|begin_of_text|>", "<think>", "</think>", "[INST]", "<left>", "<right>", "<both>", "solo", "Café", "<|im_", "<0x41>",
]  # fmt: skip

AWKWARD = [
    "", " ", "\n", "  two  spaces   ", "tabs\t\tand\r\n\r\nlines \n \n", "I'M HE'S they'RE we'Ll it'ſ do not", "a . b ? c ' d n't",
    "1234567 ½ ² ٣٤٥ Ⅷ", "İstanbul ΟΔΟΣ ǅ ẞ", "e\u0301 \u212b ﬁ ㌀ ｶﾞ \u1112\u1161\u11ab \u0344 a\u0323\u0307\u0323", "z" + "\u0301\u0316" * 20,
    "\x00\x01\x1c\x7f\x85\xa0\xad\u200b\u200d\u2028\u3000\ufeff\ufffd\ue000 x", "🙂👩‍👩‍👧🇫🇷 🥲🫠", "▁a ▁ ▁▁b Ġ Ċ ##ing", "x" * 101, "the" * 33,
    "<s>a</s> b <s> c", "a <left> b <right> c  <both>  <both> d", "solo solos _solo solo.", "CAFÉ café Café", "a--b,,c-,d-", "नमस्ते สวัสดี مرحبا 𠀀",
    "a\u166db\u1734c\u1885d\u1cf2e\ua9bdf\U000111c9g\u2e43h\u1df6i",
]  # fmt: skip

# Blocks in which every character was assigned by Unicode 15, the version of Go's tables.
BLOCKS = [
    (0x00, 0x7F), (0x80, 0x24F), (0x300, 0x36F), (0x391, 0x3A1), (0x400, 0x4FF), (0x5D0, 0x5EA), (0x600, 0x6FF), (0x900, 0x97F),
    (0xE01, 0xE3A), (0x1100, 0x11FF), (0x1E00, 0x1EFF), (0x2000, 0x2064), (0x2100, 0x218B), (0x3000, 0x303F), (0x3041, 0x3096),
    (0x4E00, 0x9FFF), (0xAC00, 0xD7A3), (0xFB00, 0xFB06), (0xFF01, 0xFF9F), (0x1D400, 0x1D454), (0x1F300, 0x1F64F), (0x1F900, 0x1F9FF),
]  # fmt: skip


def lines(count: int) -> list[str]:
    """Returns the awkward lines, and then random ones up to count."""
    rng = random.Random(1)
    words = "".join(CORPUS).split()

    def part() -> str:
        low, high = rng.choice(BLOCKS)
        sentence = rng.choice(CORPUS)
        return rng.choice([
            rng.choice(words), rng.choice(words).upper(), sentence[rng.randrange(len(sentence)):][:30], rng.choice(SPECIAL),
            "".join(chr(rng.randint(low, high)) for _ in range(rng.randint(1, 6))), str(rng.randrange(10 ** rng.randint(1, 9))),
            "".join(rng.choices(" \t\r\n.,!?'-_()#", k=rng.randint(1, 5))), rng.choice(AWKWARD)[:12],
        ])  # fmt: skip

    def line() -> str:
        return "".join(part() + rng.choice(["", " ", " "]) for _ in range(rng.randint(1, 7)))

    return AWKWARD + [line() for _ in range(count - len(AWKWARD))]


def chats(count: int) -> list[list[dict[str, str]]]:
    """Returns conversations that begin with the system or the user, and in which the assistant speaks."""
    rng = random.Random(2)
    contents = ["yes", "assistant", " The river. ", "\nA list:\n- one\n", "{{ 1 + 1 }} {% if %}", "今天", "a<|im_end|>b</s>"]
    contents += [line for line in lines(count) if line.strip() and "think>" not in line and len(line) < 40]

    def chat() -> list[dict[str, str]]:
        roles = ["system"] * rng.randint(0, 1) + ["user", "assistant"] * rng.randint(1, 3) + ["user"] * (rng.random() < 0.3)
        return [{"role": role, "content": rng.choice(contents[: rng.choice([7, len(contents)])])} for role in roles]

    return [chat() for _ in range(count)]
