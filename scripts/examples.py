"""Write the made-up tables that the manual's examples use into the current folder."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

Rows = list[list[object]]  # the header first


def animals(rows: int = 90, seed: int = 0) -> Rows:
    """A table with an ID, numbers, text, a gap and text labels."""
    rng = np.random.default_rng(seed)
    out: Rows = [["id", "mass", "coat", "legs", "class"]]
    for n in range(rows):
        k = n % 3
        mass = "" if n == 7 else round(1000 * (k + 1) + rng.normal() * 150, 1)
        out.append(
            [
                n + 100,
                mass,
                ["fur", "down", "scales"][k if n % 10 else 0],
                round(k + rng.random(), 2),
                ["cat", "hen", "ray"][k],
            ]
        )
    return out


def messages(rows: int = 200, seed: int = 0) -> Rows:
    """Sentences, of which two words tell the label."""
    rng = np.random.default_rng(seed)
    filler = ["the", "a", "it", "was", "very", "quite", "film", "plot", "and", "so", "this", "story"]
    telling = {"good": ["fine", "great", "lovely"], "bad": ["dull", "awful", "weak"]}
    labels = rng.choice(list(telling), rows)
    words = (rng.permutation([*rng.choice(filler, 6), *rng.choice(telling[label], 2)]) for label in labels)
    return [["label", "text"], *([label, " ".join(own)] for label, own in zip(labels, words, strict=True))]


def bookings(rows: int = 3000, seed: int = 0) -> Rows:
    """About one in eight is cancelled, mostly at short notice and by phone. There are dates, money and gaps."""
    rng = np.random.default_rng(seed)
    booked = np.datetime64("2024-01-01T00:00") + rng.integers(0, 365 * 24 * 60, rows)
    notice = rng.exponential(24, rows).round(1)
    channel = rng.choice(["app", "phone", "web"], rows)
    risk = -4.5 + 3.5 * (notice < 6) + 2 * (channel == "phone")
    columns: dict[str, ArrayLike] = {
        "booking_id": 10_000 + np.arange(rows),
        "booked": np.char.replace(booked.astype(str), "T", " "),
        "notice": notice,
        "fare": [f'"${fare:,.2f}"' if n % 50 else "" for n, fare in enumerate(rng.lognormal(5, 1, rows))],
        "channel": channel,
        "zone": rng.choice(["north", "south", "east", "west"], rows),
        "cancelled": np.where(rng.logistic(size=rows) < risk, "yes", "no"),
    }
    return [list(columns), *map(list, zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True))]


def write_examples() -> None:
    tables = {
        "animals.csv": animals(),
        "new.csv": [row[:-1] for row in animals(9, seed=1)],
        "messages.csv": messages(),
        "bookings.csv": bookings(),
        "bookings_test.csv": bookings(1000, seed=1),
    }
    for name, rows in tables.items():
        if Path(name).exists():
            print(f"Kept {name}, which is there already")
            continue
        Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")
        print(f"Wrote {name}")


if __name__ == "__main__":
    write_examples()
