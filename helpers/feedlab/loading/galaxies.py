"""Simulated galaxies: a picture and a spectrum each. They look right and are not science."""

from pathlib import Path

import numpy as np
from datasets import Array3D, Dataset, Features, List, Value

SIDE = 152
WAVELENGTHS = np.linspace(3600, 9824, 7781, dtype=np.float32)  # in ångström
# Rest wavelength and strength of [O II], H-beta, [O III] and H-alpha.
EMISSION_LINES = {3727: 2.0, 4861: 1.0, 5007: 2.5, 6563: 4.0}
ROWS = {"train": 256, "test": 64}
FEATURES = Features(
    image=Array3D((SIDE, SIDE, 3), "float32"),
    spectrum=List(Value("float32"), length=len(WAVELENGTHS)),
    redshift=Value("float32"),
    targetid=Value("int64"),
)


def simulate_image(rng: np.random.Generator, redshift: float) -> np.ndarray:
    """A tilted spiral among a few stars: smaller and redder at a higher redshift."""
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32) - SIDE / 2
    turn = rng.uniform(0, np.pi)
    along = x * np.cos(turn) + y * np.sin(turn)
    across = (y * np.cos(turn) - x * np.sin(turn)) / rng.uniform(0.45, 1)
    radius = np.hypot(along, across) / (20 / (1 + 2 * redshift))
    winding = rng.choice([-1, 1]) * rng.uniform(4, 7) * np.log(radius + 0.3)
    arms = (0.5 + 0.5 * np.cos(2 * np.arctan2(across, along) + winding)) ** 2
    disc = np.exp(-radius) * (0.35 + 1.6 * arms)
    image = disc[..., None] * [0.5 + redshift, 0.7, 1.05 - 1.4 * redshift]
    image += np.exp(-3 * radius**2)[..., None] * [0.8, 0.6, 0.3]
    for star_y, star_x in rng.uniform(-60, 60, (5, 2)):
        star = np.exp(-((y - star_y) ** 2 + (x - star_x) ** 2) / rng.uniform(2, 9))
        image += star[..., None] * rng.uniform(0.5, 1, 3)
    return np.clip(image + rng.normal(0.03, 0.01, image.shape), 0, 1).astype(np.float32)


def simulate_spectrum(rng: np.random.Generator, redshift: float) -> np.ndarray:
    at_rest = WAVELENGTHS / (1 + redshift)
    flux = 1 + 0.4 * np.tanh((at_rest - 4000) / 100) - (at_rest - 4000) / 12_000
    for centre, strength in EMISSION_LINES.items():
        flux += strength * rng.uniform(0.8, 1.2) * np.exp(-(((at_rest - centre) / 8) ** 2))
    return (flux + rng.normal(0, 0.03, flux.shape)).astype(np.float32)


def simulate(targetid: int) -> dict[str, object]:
    rng = np.random.default_rng(targetid)
    redshift = rng.uniform(0.02, 0.45)
    return {
        "image": simulate_image(rng, redshift),
        "spectrum": simulate_spectrum(rng, redshift),
        "redshift": redshift,
        "targetid": targetid,
    }


def write_galaxies(folder: Path) -> None:
    """Write the set as Parquet files, in the layout of a repository on the Hub."""
    (folder / "data").mkdir(parents=True)
    first_id = 0
    for split, count in ROWS.items():
        rows = [simulate(first_id + row) for row in range(count)]
        table = Dataset.from_list(rows, features=FEATURES)
        table.to_parquet(folder / f"data/{split}-00000-of-00001.parquet", batch_size=32)
        first_id += count
    card = "---\nlicense: mit\n---\n\nSimulated galaxies, not observations.\n"
    (folder / "README.md").write_text(card, encoding="utf-8")
