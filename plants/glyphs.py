"""Eight correlated pictures of letters, made for this project."""

import numpy as np

_ROWS = {
    "T": "FFFF181818181818",
    "L": "C0C0C0C0C0C0FFFF",
    "X": "C3E77E3C3C7EE7C3",
    "O": "3C7EC3C3C3C37E3C",
    "H": "C3C3C3FFFFC3C3C3",
    "E": "FFFFC0FCFCC0FFFF",
    "C": "7FFFC0C0C0C0FF7F",
    "U": "C3C3C3C3C3C3FF7E",
}


def glyphs(letters: str = "TLXOHECU") -> np.ndarray:
    """An array of (letters, 8, 8), of +1 and -1."""
    packed = np.frombuffer(bytes.fromhex("".join(_ROWS[letter] for letter in letters)), np.uint8)
    return 2.0 * np.unpackbits(packed).reshape(-1, 8, 8) - 1
