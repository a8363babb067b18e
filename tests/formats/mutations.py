"""Small random damage to a text, for fuzzing the readers."""

import os
import random

ROUNDS = int(os.environ.get("RELUDIFF_FUZZ_ROUNDS", "1000"))

_PIECES = [
    *'(),;[]"-+.e/ \n\t019_#\x0b\x0c\xa0\u0663\u2028',
    *("//", "nan", "inf", "1e999", "1e-999", "9" * 30, "9" * 5000, "()", "[]", "[9,9]", "0.5"),
]


def mutants(text):
    """Yield copies with one to three spans cut, repeated, moved or replaced."""
    rng = random.Random(0)
    for _ in range(ROUNDS):
        mutant = text
        for _ in range(rng.randint(1, 3)):
            start, other = rng.randrange(len(mutant) + 1), rng.randrange(len(text))
            end = start + rng.choice([0, 0, 1, 1, 3, 12])
            piece = rng.choice(["", rng.choice(_PIECES), text[other : other + rng.randint(1, 25)]])
            mutant = mutant[:start] + piece + mutant[end:]
        yield mutant
