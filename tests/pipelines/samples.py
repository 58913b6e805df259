"""Small, seeded inputs for the demo pipelines, with a pattern in them that a model can learn."""

import random

_SUBJECTS = {"the cat": "chased", "a dog": "fetched", "our café": "served", "my aunt": "painted"}
_OBJECTS = ["the red ball", "a small mouse", "some crème brûlée", "an old boat", "<unk> things"]


def story(lines=300, seed=0, ending="again"):
    """Lines of text. One in ten has a word that occurs nowhere else."""
    rng = random.Random(seed)
    text = []
    for index in range(lines):
        subject = rng.choice(list(_SUBJECTS))
        rare = f" near town{index}" if index % 10 == 3 else ""
        sentence = f"{subject} {_SUBJECTS[subject]} {rng.choice(_OBJECTS)}{rare}, {ending}."
        text.append(sentence.capitalize() + "\n")
    return "".join(text)


def table(rows=200, seed=0):
    """CSV text with the imbalanced label `species`, two numbers, a category and empty cells."""
    rng = random.Random(seed)
    lines = ["bill length (mm),mass,île,species\n"]
    for index in range(rows):
        rank = 0 if index % 10 < 7 else 1 if index % 10 < 9 else 2
        species = ("Adélie", "Gentoo", "<Chinstrap>")[rank]
        bill = "" if index % 17 == 5 else f"{rng.gauss(38 + 6 * rank, 1.5):.1f}"
        mass = f"{rng.gauss(3700 + 700 * rank, 200):.2f}"
        island = "" if index % 23 == 7 else rng.choice(["Biscoe", "Dream", "Torgersen"])
        lines.append(f"{bill},{mass},{island},{species}\n")
    return "".join(lines)
