"""Seeded random documents that mix the characters on which tokenizers differ."""

import numpy as np

ALPHABETS = [
    "abc",
    "abcXYZ_019",
    " ",
    " \t\n\r\x0b\x1c\x85\xa0\u2003\u3000",
    ".,'-:!\0\x7f",
    "éÉßÿµªº²½",
    "ΣσςΑα'.\u0301\u00adʰ",
    "İıIiȺⱥẞKǅ",  # noqa: RUF001
    "приветМИР",
    "中文字、。カタかな々ー・",
    "ภาษาไทยที่",
    "हिन्दी",
    "한국어",
    "😀𐐀𐐨𠀀𠀁𝐀",
]
SURROGATES = "\ud800\udfff\udc80"


def draw_documents(seed, n_documents=60, surrogates=True):
    """Runs of characters from a few alphabets, from empty to several vectors long."""
    rng = np.random.default_rng(seed)
    alphabets = [*ALPHABETS, SURROGATES] if surrogates else ALPHABETS
    documents = []
    for _ in range(n_documents):
        chosen = [" ", *(alphabets[i] for i in rng.integers(len(alphabets), size=3))]
        runs = []
        for index in rng.integers(4, size=rng.choice([0, 1, 3, 10, 100])):
            positions = rng.integers(len(chosen[index]), size=rng.choice([1, 1, 1, 2, 2, 3, 5, 40]))
            runs.append("".join(chosen[index][position] for position in positions))
        documents.append("".join(runs))
    return documents


TOPICS = {
    "cooking": "oven flour butter simmer garlic recipe",
    "sailing": "harbour anchor mast tide rudder keel",
    "spam": "free prize winner claim cash urgent",
}
COMMON_WORDS = "the and with for this that from have will about"


def draw_messages(seed, n_messages=120):
    """Distinct sentences in which a third of the words come from the topic that is the label."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(TOPICS), n_messages)
    texts = []
    for label in labels:
        words = TOPICS[label].split() + COMMON_WORDS.split() + [f"rare{rng.integers(300)}"]
        texts.append(" ".join(rng.choice(words, rng.integers(8, 20))).capitalize() + ".")
    return texts, labels
