"""Images: the kernel against a naive reference, which takes angles and multiplies matrices, and then the product."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, assert_same, table, write
from scipy import sparse

from fastperc import Model, Trainer
from fastperc.errors import DataError, ModelError
from fastperc.features import image as image_module
from fastperc.features.gradients import BATCH, ImageShape, image_features
from fastperc.features.pipeline import Features
from fastperc.kernels.image import CHANNEL_LEVEL, DIRECTION_LEVEL

SHAPES = [(28, 28, 1), (8, 8, 1), (9, 31, 3), (5, 3, 2), (1, 7, 1), (7, 1, 4), (1, 1, 1), (1, 1, 3), (120, 90, 3)]


def random_rows(shape, count=5):
    return np.random.default_rng(0).integers(0, 256, (count, np.prod(shape)), np.uint8)


def triangles(pixels, cells):
    places = np.clip((np.arange(pixels) + 0.5) * cells / pixels - 0.5, 0, cells - 1)
    weights = np.maximum(0, 1 - np.abs(places - np.arange(cells)[:, None]))
    return weights / weights.sum(axis=1, keepdims=True)


def naive_features(row, shape):
    image = row.reshape(shape).astype(float)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], "edge")
    rightwards = padded[:, 2:] - padded[:, :-2]
    upwards = padded[:-2] - padded[2:]
    dx = rightwards[:-2] + 2 * rightwards[1:-1] + rightwards[2:]
    dy = upwards[:, :-2] + 2 * upwards[:, 1:-1] + upwards[:, 2:]
    apart = np.abs((np.degrees(np.arctan2(dy, dx))[..., None] - np.arange(0, 360, 30) + 180) % 360 - 180)
    directions = (np.hypot(dx, dy)[..., None] * np.sin(np.radians(np.maximum(0, 30 - apart)))).sum(axis=2)
    down, across = map(triangles, shape, shape.grid)
    parts = []
    for planes, level in (directions, DIRECTION_LEVEL), (image, CHANNEL_LEVEL):
        pooled = np.einsum("ay,bx,yxp->abp", down, across, planes)
        pooled -= pooled.min()
        parts.append(level * np.sqrt(pooled / (pooled.mean() or 1)))
    return np.minimum(np.concatenate(parts, axis=2).ravel(), 255)


@pytest.mark.parametrize("shape", SHAPES)
def test_features_match_the_reference(shape):
    shape = ImageShape(*shape)
    rows = random_rows(shape)
    features = image_features(rows, shape)
    assert features.shape[1] % 4 == 0
    assert np.abs(features - np.array([naive_features(row, shape) for row in rows])).max() < 0.6


@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [("i2", 250, -32000), ("f4", 1 / 255, 0), ("f8", 1 / 255, -0.5), ("f8", 1, 1e12), ("f4", 2e36, -2.5e38)],
)
def test_the_range_of_the_pixels_does_not_matter(dtype, factor, offset):
    shape = ImageShape(12, 12, 3)
    rows = random_rows(shape)
    moved = (rows.astype(float) * factor + offset).astype(dtype)
    assert np.abs(image_features(moved, shape).astype(int) - image_features(rows, shape)).max() <= 1


def test_an_image_does_not_depend_on_its_batch():
    shape = ImageShape(8, 8)
    rows = random_rows(shape, 2 * BATCH + 3)
    alone = [image_features(row[None], shape)[0] for row in rows]
    assert np.array_equal(image_features(rows, shape), alone)
    assert image_features(rows[:0], shape).shape == (0, shape.feature_count)


@pytest.mark.parametrize("value", [0, 0.3, -7])
def test_a_blank_image_gives_zeros(value):
    assert not image_features(np.full((1, 13 * 17), value, np.float32), ImageShape(13, 17)).any()


def test_names_tell_direction_and_place():
    shape = ImageShape(24, 24, 3)
    image = np.zeros(shape, np.uint8)
    image[:6, :, 1] = 255
    features = image_features(image.reshape(1, -1), shape)[0]
    names = [shape.feature_name(j) for j in np.flatnonzero(features > 1)]
    assert {name.partition(" at ")[0] for name in names} == {"gradient 90°", "green"}
    assert "gradient 90° at row 2, column 6" in names
    assert not any("row 5" in name for name in names)


def test_rows_of_another_size_are_refused():
    with pytest.raises(ValueError, match="one image each"):
        image_features(np.zeros((1, 63), np.uint8), ImageShape(8, 8))


# The product


def stripes(count=120, shape=(8, 8, 1), seed=0):
    """Noisy stripes at any offset, which run across or down. No weighted sum of the pixels tells which."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2
    places = np.indices(shape)[y]
    waves = np.sin(1.3 * places + rng.uniform(0, 2 * np.pi, (count, 1, 1, 1)))
    return (128 + 80 * waves + rng.normal(0, 10, waves.shape)).astype(np.uint8).reshape(count, -1), y


def fitted(X, y=None, **settings):
    return Trainer(features="image", **settings).fit(X, y)


def test_mnist_floors(mnist):
    X, y, _, _ = mnist
    assert fitted(X[:50_000], y[:50_000]).score(X[50_000:], y[50_000:]) > 0.988
    assert fitted(X[:5000], y[:5000], kernel="rbf").score(X[-2000:], y[-2000:]) > 0.985


def test_idx_files_tell_their_shape():
    model = fitted(ROOT / "data" / "mnist" / "t10k-images-idx3-ubyte.gz", epochs=1)
    assert model.features.transforms[0].shape == (28, 28, 1)


def test_colour_images_of_any_size_beat_their_pixels():
    training, test = (stripes(shape=(10, 14, 3), seed=seed) for seed in (0, 1))
    assert fitted(*training, shape="10x14x3").score(*test) == 1
    assert Trainer().fit(*training).score(*test) < 0.7


def test_channels_may_come_first():
    X, y = stripes(shape=(10, 14, 3))
    planes = X.reshape(-1, 10, 14, 3).transpose(0, 3, 1, 2).reshape(X.shape)
    assert_same(fitted(planes, y, shape="3x10x14"), fitted(X, y, shape="10x14x3"))


def test_every_source_gives_the_same_model(monkeypatch):
    X, y = stripes(200)
    model = fitted(X, y)
    assert_same(fitted(write("train.csv", table(X, y))), model)
    assert_same(fitted(sparse.csr_array(X), y), model)
    monkeypatch.setattr(image_module, "_PIXELS_AT_ONCE", 1)
    assert_same(fitted(X, y), model)


@pytest.mark.parametrize("options", ["", "--kernel rbf"])
def test_the_commands(cli, options):
    write("train.csv", table(*stripes()))
    X, y = stripes(6, seed=1)
    write("new.csv", table(X, y))
    cli(f"train train.csv --features image {options} -o model.npz --plot train.png")
    assert Path("train.png").stat().st_size
    assert cli("predict model.npz new.csv").out.split()[-6:] == [str(label) for label in y]
    assert Model.load("model.npz").predict(X).tolist() == y.tolist()
    assert "100.00%" in cli(f"cv train.csv --features image {options}").out
    assert ("support rows" if options else "gradient") in cli("inspect model.npz").out


def test_gaps_are_filled_with_the_mean():
    X, y = stripes()
    rows = table(X, y)
    rows[1][5] = ""
    model = fitted(write("train.csv", rows))
    filled = X[:1].astype(float)
    filled[0, 4] = X[1:, 4].mean()
    assert model.decision_function("train.csv")[0] == model.decision_function(filled)[0]


def test_resuming_equals_one_longer_run():
    X, y = stripes()
    fitted(X, y, epochs=2).save("model.npz")
    assert_same(Trainer(epochs=3).fit(X, y, resume="model.npz"), fitted(X, y, epochs=5))


def test_what_is_no_image_is_refused(cli):
    X, y = stripes(shape=(6, 10, 1))
    write("train.csv", table(X, y))
    cli.refuses("train train.csv --features image", "60 values", "--shape")
    cli.refuses("train train.csv --features image --shape 8x8", "8x8 makes 64 values", "has 60")
    cli.refuses("train train.csv --features image --shape 6x10 --categorical x0", "x0", "--ignore")
    with pytest.raises(DataError, match="60"):
        fitted(X, y, shape=(6, 10)).predict(X[:, :50])


@pytest.mark.parametrize("shape", [(8, 9, 1), (0, 8, 1)])
def test_a_damaged_model_file_is_refused(shape):
    model = fitted(*stripes())
    (image,) = model.features.transforms
    replace(model, features=Features([replace(image, shape=ImageShape(*shape))])).save("model.npz")
    with pytest.raises(ModelError, match="damaged"):
        Model.load("model.npz")
