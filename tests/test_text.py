"""Text: the kernels against a naive reference, which works on Python's strings, and then the product."""

import math
import pickle
import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from helpers import assert_same, write
from scipy import sparse

from fastperc import Model, Source, Trainer
from fastperc.errors import DataError, ModelError
from fastperc.features.pipeline import Features
from fastperc.features.text import scans, terms
from fastperc.features.text import vocabulary as vocabulary_module
from fastperc.features.text.characters import classify
from fastperc.features.text.terms import merge_counts, scan
from fastperc.features.text.vocabulary import Vocabulary
from fastperc.kernels import text as kernels
from scripts.examples import messages

TEXTS = [
    "Not bad, NOT bad at all!",
    "",
    " \t\n\0\u00a0\u200b",
    "Ünïcode İs ΟΔΟΣ Ⱥ 𐐀𐐀 ＡＢＣ",  # noqa: RUF001
    "这本书很好, 日本語のテキスト 한국어 😀😀",
    "ภาษาไทยไม่มีช่องว่างระหว่างคำ हिन्दी",
    "x" * 62 + " " + "y" * 63 + " " + "z" * 300,
    "!" * 50,
    "a",
]


def packed(texts):
    cells = [text.encode() for text in texts]
    edges = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    return kernels.Cells(np.frombuffer(b"".join(cells), np.uint8), edges[:-1], edges[1:])


def random_texts(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices("aaabBcéÉ好ไ𐐀.   ", k=rng.randrange(60))) for _ in range(count)]


def naive_terms(text, grams):
    """The distinct terms, in their order."""
    spaced = ""
    for character in text:
        kind, code = divmod(classify(ord(character)), 1 << kernels.KIND_SHIFT)
        spaced += f" {chr(code)} " if kind == kernels.SINGLE else chr(code)
    tokens = spaced.split()
    terms = []
    for n, (before, token) in enumerate(pairwise(["", *tokens])):
        word = f" {token} "
        terms += [word, f" {before}{word}"]
        if n == len(tokens) - 1:
            terms.append(f"{word} ")
        if grams or len(token.encode()) > kernels.LONG_WORD:
            terms += [word[p : p + kernels.GRAM] for p in range(len(word) - kernels.GRAM + 1)]
    return [term for term in dict.fromkeys(terms) if len(term.encode()) <= kernels.LONGEST_TERM]


def naive_counts(texts, grams):
    return Counter(term for text in texts for term in naive_terms(text, grams))


def spelled(terms):
    return [terms.spellings[start:stop].tobytes().decode() for start, stop in pairwise(terms.starts)]


def listed(counted):
    return list(zip(spelled(counted.terms), counted.counts.tolist(), strict=True))


def fitted(texts, earlier=None, grams=False):
    return (earlier or Vocabulary.empty()).extended(scan(packed(texts), grams).counts)


def names(vocabulary):
    return [vocabulary.name(j) for j in range(len(vocabulary))]


@pytest.mark.parametrize("grams", [False, True])
def test_scan_matches_the_reference(grams):
    texts = TEXTS + random_texts(300)
    block = scan(packed(texts), grams)
    terms = spelled(block.counts.terms)
    rows = [[terms[j] for j in block.terms[start:stop]] for start, stop in pairwise(block.starts)]
    assert rows == [naive_terms(text, grams) for text in texts]
    assert listed(block.counts) == list(naive_counts(texts, grams).items())


def test_every_character_is_folded_within_the_room_for_it():
    text = "".join(chr(code) for code in [*range(0xD800), *range(0xE000, 0x20100), 0x10FFFF])
    for character in text:
        folded = chr(classify(ord(character)) % (1 << kernels.KIND_SHIFT))
        assert len(folded.encode()) + 1 <= 2 * len(character.encode())
    assert spelled(scan(packed([text]), False).counts.terms) == naive_terms(text, False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't STOP", ["don", "'", "t", "stop"]),
        ("ΟΔΟΣ οδος İyi ＡＢ１", ["οδοσ", "iyi", "ab1"]),  # noqa: RUF001
        ("很好abc。です", ["很", "好", "abc", "。", "で", "す"]),
        ("हिन्दी\u00a0भाषा", ["हिन्दी", "भाषा"]),
    ],
)
def test_words(text, words):
    assert [name for name in names(fitted([text])) if " " not in name] == words


def test_names():
    expected = ["good", "<start> good", "goo*", "*good*", "*ood", "!", "good !", "! <end>"]
    assert names(fitted(["Good!"], grams=True)) == expected


def test_a_script_without_spaces_always_gives_grams():
    assert "*ภาษา*" in names(fitted(["ฉันชอบภาษาไทยมาก"]))


def encoded(vocabulary, block):
    return vocabulary.weighed([vocabulary.match(block)])


@pytest.mark.parametrize("size", [1, 7, 100])
def test_blocks_add_up_to_the_whole(size):
    texts = ["", *TEXTS, *random_texts(200), ""]
    parts = [scan(packed(texts[start : start + size]), True).counts for start in range(0, len(texts), size)]
    merged = merge_counts([merge_counts(parts[:2]), pickle.loads(pickle.dumps(merge_counts(parts[2:])))])
    assert listed(merged) == list(naive_counts(texts, True).items())
    assert merged.rows == len(texts)


def test_merging_forgets_rare_terms_to_stay_bounded(monkeypatch):
    monkeypatch.setattr(terms, "MAX_COUNTED", 100)
    merged = merge_counts(scan(packed([f"often rare{n}"]), False).counts for n in range(1000))
    assert len(merged.counts) <= 105
    assert dict(listed(merged))[" often "] == 1000


def test_a_scan_grows_its_table_up_to_a_limit(monkeypatch):
    texts = [" ".join(map(str, range(20_000)))]
    assert listed(scan(packed(texts), True).counts) == list(naive_counts(texts, True).items())
    monkeypatch.setattr(terms, "MAX_BLOCK_TERMS", 30_000)
    with pytest.raises(DataError, match="different words"):
        scan(packed(texts), True)


def test_rows_match_the_reference():
    training = TEXTS + random_texts(100)
    counts = naive_counts(training, True)
    features = {term: j for j, (term, _) in enumerate(counts.most_common())}
    texts = [*TEXTS, "qqq", *random_texts(100, seed=1)]
    rows = encoded(fitted(training, grams=True), scan(packed(texts), True))
    assert rows.shape == (len(texts), len(features))
    for text, (start, stop) in zip(texts, pairwise(rows.starts), strict=True):
        terms = [term for term in naive_terms(text, True) if term in features]
        idf = np.array([1 + math.log((len(training) + 1) / (counts[term] + 1)) for term in terms])
        weights = idf**1.5 * [1 if term.count(" ") == 2 else 0.7 for term in terms]
        assert rows.indices[start:stop].tolist() == [features[term] for term in terms]
        assert rows.values[start:stop] == pytest.approx(weights / np.linalg.norm(weights))


@pytest.mark.parametrize("texts", [[], [""], ["", " "]])
def test_no_words(texts):
    block = scan(packed(texts), True)
    vocabulary = Vocabulary.empty().extended(block.counts)
    vocabulary.check()
    assert encoded(vocabulary, block).shape == (len(texts), 0)
    assert not encoded(fitted(["word"]), block).starts.any()


def test_extending_keeps_the_earlier_features():
    earlier = fitted(["old words", "old"])
    later = fitted(["new words", "new"], earlier)
    assert names(later)[: len(earlier)] == names(earlier)
    assert names(later)[len(earlier) :] == ["new", "<start> new", "new words", "new <end>"]
    assert np.array_equal(later.weights[: len(earlier)], earlier.weights)
    assert names(fitted(["old"], later)) == names(later)


def test_a_large_vocabulary_keeps_the_commonest_terms(monkeypatch):
    texts = ["a b", "c b", "b a"]
    monkeypatch.setattr(vocabulary_module, "FEW_TERMS", 3)
    assert names(fitted(texts)) == ["b", "a", "b <end>"]
    assert names(fitted(texts, fitted(texts))) == ["b", "a", "b <end>"]
    assert names(Vocabulary.empty().extended(scan(packed(texts), False).counts, most=1)) == ["b"]


def test_pickled_equals_original():
    vocabulary = fitted(TEXTS, grams=True)
    block = scan(packed(TEXTS), True)
    loaded = pickle.loads(pickle.dumps(vocabulary))
    assert names(loaded) == names(vocabulary)
    assert all(map(np.array_equal, encoded(loaded, block), encoded(vocabulary, block)))


@pytest.mark.parametrize(
    "damage",
    [
        {"spellings": np.frombuffer(b" \xff\xff  ab ", np.uint8)},
        {"spellings": np.frombuffer(b" ab  ab ", np.uint8)},
        {"lengths": np.uint8([2, 6])},
        {"lengths": np.uint8([4, 5])},
        {"lengths": np.uint8([0, 8])},
        {"lengths": np.int64([4, 4])},
        {"spellings": np.full(69, 97, np.uint8), "lengths": np.uint8([4, 65])},
        {"weights": np.float32([1])},
        {"weights": np.float32([1, np.nan])},
        {"weights": np.float32([1, 0])},
    ],
)
def test_damaged_arrays_are_refused(damage):
    spellings = np.frombuffer(" é  ab ".encode(), np.uint8)
    arrays = {"spellings": spellings, "lengths": np.uint8([4, 4]), "weights": np.float32([1, 2]), "rows": 2}
    assert names(Vocabulary(**arrays)) == ["é", "ab"]
    Vocabulary(**arrays).check()
    with pytest.raises(ValueError):
        Vocabulary(**arrays | damage).check()


@pytest.mark.parametrize(("start", "stop"), [(0, 4), (-1, 2), (3, 2)])
def test_rows_outside_the_text_are_refused(start, stop):
    with pytest.raises(ValueError, match="within"):
        scan(kernels.Cells(np.zeros(3, np.uint8), np.array([start]), np.array([stop])), False)


# The product

FILLERS = ["the", "a", "film", "plot", "was", "is", "very", "quite", "and", "with", "ending", "cast"]
ENGLISH = {"bad": ["dull", "awful", "weak"], "good": ["great", "superb", "fine"]}


def reviews(rows=200, seed=0, cues=ENGLISH, fillers=FILLERS, space=" "):
    """Each has one word that tells its label."""
    rng = random.Random(seed)
    labels = [list(cues)[n % len(cues)] for n in range(rows)]
    words = [[*rng.choices(fillers, k=7), rng.choice(cues[label])] for label in labels]
    return pl.DataFrame({"label": labels, "text": [space.join(rng.sample(some, 8)) for some in words]})


def as_text(frame):
    return Source(frame, text=["text"])


def frame_of(*texts):
    return pl.DataFrame({"text": texts})


def test_train_inspect_and_predict(cli):
    reviews().write_csv("train.csv")
    write("new.csv", "text\nThe cast was SUPERB!\nwhat an awful ending\n")
    cli("train train.csv -o model.npz")
    strongest = cli("inspect model.npz --top 6 --json").events[0]["strongest"]["good"]
    assert {name for name, _ in strongest} & {f"text: {word}" for word in ENGLISH["good"] + ENGLISH["bad"]}
    assert "words, word pairs and character grams" in cli("inspect model.npz").out
    assert cli("predict model.npz new.csv").out.split()[-2:] == ["good", "bad"]


def test_chinese():
    options = {"cues": {"书": ["小说", "作者"], "果": ["苹果", "很甜"]}, "fillers": "我们这个的了是不太好", "space": ""}
    model = Trainer().fit(as_text(reviews(**options)))
    assert model.score(reviews(seed=1, **options)) == 1
    assert "text: 苹 果" in model.feature_names


@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "pa1"},
        {"rule": "logistic"},
        {"kernel": "rbf"},
        {"kernel": "linear"},
        {"scale": "standard"},
        {"lr": 0.01},
    ],
)
def test_other_learners(settings):
    model = Trainer(**settings).fit(reviews(400))
    model.save("model.npz")
    assert Model.load("model.npz").score(reviews(seed=1)) > 0.95


def test_centred_words_have_the_right_norm():
    """Passive-aggressive steps divide by it, so the same rows as a sorted matrix must give the same weights."""
    frame = reviews(60, fillers=FILLERS[:4])
    settings = {"scale": "standard", "rule": "pa1", "epochs": 2}
    model = Trainer(**settings).fit(as_text(frame))
    rows = encoded(model.features.transforms[0].vocabulary, scan(packed(frame["text"]), True))
    matrix = sparse.csr_array(rows[:3], rows.shape)
    assert model.state.scaling.centre.any()
    assert model.coef == pytest.approx(Trainer(**settings).fit(matrix, frame["label"].to_numpy()).coef)


def test_many_other_columns_do_not_drown_the_text():
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(400, 30)))
    frame = reviews(400).hstack(noise)
    assert Trainer(features="plain").fit(frame[:200]).score(frame[200:]) > 0.97


def test_resuming_equals_one_longer_run(monkeypatch):
    monkeypatch.setattr(vocabulary_module, "FEW_TERMS", 200)  # so that the rarest terms are left out
    frame = reviews(40)
    Trainer(epochs=2).fit(frame).save("model.npz")
    assert_same(Trainer(epochs=3).fit(frame, resume="model.npz"), Trainer(epochs=5).fit(frame))


def test_resuming_and_partial_fit_learn_new_words():
    later = reviews(cues={"bad": ["lousy"], "good": ["terrific"]})
    trainer = Trainer()
    first = trainer.partial_fit(reviews())
    assert "text: lousy" not in first.feature_names
    for model in trainer.partial_fit(later), Trainer().fit(later, resume=first):
        assert model.feature_names[: first.features.width] == first.feature_names
        assert model.predict(frame_of("lousy", "terrific", "awful", "great")).tolist() == ["bad", "good"] * 2


def test_the_words_of_held_out_rows_are_not_learned():
    frame = reviews(100).with_columns(text=pl.col("text") + " own" + pl.int_range(100).cast(pl.String))
    model = Trainer(holdout=0.3).fit(frame)
    learned = [n for n in range(100) if f"text: own{n}" in model.feature_names]
    assert len(learned) == 70
    alone = Trainer().fit(frame[learned])
    assert dict(zip(model.feature_names, model.features.transforms[0].vocabulary.weights, strict=True)) == dict(
        zip(alone.feature_names, alone.features.transforms[0].vocabulary.weights, strict=True)
    )


def test_rows_are_tokenised_once_for_all_folds(cli, monkeypatch):
    rows = []
    monkeypatch.setattr(scans, "scan", lambda cells, grams: rows.append(len(cells.starts)) or scan(cells, grams))
    reviews().write_csv("train.csv")
    cli("cv train.csv --threads 1 --features plain")
    assert sum(rows) == 200


def test_blocks_threads_and_memory_change_nothing(monkeypatch):
    frame = pl.concat([reviews(300)] * 2)
    whole = Trainer(threads=1).fit(as_text(frame))
    monkeypatch.setattr(terms, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(scans, "threads_for", lambda size, threads: 3)
    assert_same(Trainer().fit(as_text(frame)), whole)
    monkeypatch.setattr(scans, "_SCAN_BYTES", 1 << 50)  # so that no scan is kept
    assert_same(Trainer().fit(as_text(frame)), whole)


def test_streaming_equals_all_at_once():
    frame = reviews(3000)
    pl.concat([frame] * 70).write_csv("train.csv")
    settings = {"shuffle": False, "epochs": 1}
    run = Trainer(memory="100MB", **settings).start("train.csv")
    assert not run.setup.whole.first(lambda data: data.resident)
    streamed = run.finish()
    assert not streamed.features.transforms[0].grams
    assert_same(streamed, Trainer(**settings).fit("train.csv"))


def test_shards_share_one_vocabulary():
    distributed = pytest.importorskip("distributed")
    reviews(cues={"bad": ["dull"], "good": ["fine"]}).write_csv("part-1.csv")
    reviews(cues={"bad": ["weak"], "good": ["great"]}).write_csv("part-2.csv")
    with distributed.Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None) as client:
        model = Trainer().fit("part-*.csv", client=client)
    assert sorted(model.feature_names) == sorted(Trainer().fit("part-*.csv").feature_names)
    assert model.predict(frame_of("dull", "fine", "weak", "great")).tolist() == ["bad", "good"] * 2


def test_a_document_without_known_words_gets_the_intercept():
    model = Trainer().fit(reviews())
    assert model.decision_function(frame_of("", " ", None, "zzz")).tolist() == [model.intercept[0]] * 4


def test_an_empty_column(cli):
    frame = reviews().with_columns(note=pl.lit(""))
    frame.write_csv("train.csv")
    cli("train train.csv --text text,note -o model.npz")
    assert Model.load("model.npz").score("train.csv") == 1
    cli.refuses("train train.csv --text note --ignore text", "note")


def test_a_huge_cell():
    huge = "the plot was superb " * 5_000_000
    model = Trainer().fit(pl.concat([reviews(), pl.DataFrame({"label": ["good"], "text": [huge]})]))
    assert model.decision_function(frame_of(huge)) == model.decision_function(frame_of(huge[:40]))


@pytest.mark.parametrize("bad", [b"\xff", b"\xf7\xbf\xbf\xbf", b"\xe4"])
def test_invalid_utf8_is_refused(cli, bad):
    frame = reviews()
    write("train.csv", frame.write_csv().encode() + b"good,it was fine " + bad)
    lines = "".join(f"__label__{label} {text}\n" for label, text in frame.rows())
    write("train.txt", lines.encode() + b"__label__good it was fine " + bad)
    cli.refuses("train train.csv", "UTF-8")
    cli.refuses("train train.txt", "UTF-8")


def test_a_model_file_stores_no_zeros():
    cues = {f"class{k}": [f"cue{k}"] for k in range(30)}
    model = Trainer().fit(reviews(600, cues=cues, fillers=[f"word{n}" for n in range(2000)]))
    model.save("model.npz")
    with np.load("model.npz") as arrays:
        assert arrays["state.weights"].all()
    assert_same(Model.load("model.npz"), model)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: replace(text, column=0),
        lambda text: replace(text, gain=0.0),
        lambda text: replace(text, vocabulary=replace(text.vocabulary, lengths=text.vocabulary.lengths + 1)),
        lambda text: replace(text, vocabulary=replace(text.vocabulary, spellings=text.vocabulary.spellings | 0x80)),
    ],
)
def test_a_damaged_model_file_is_refused(damage):
    model = Trainer().fit(reviews())
    replace(model, features=Features([damage(*model.features.transforms)])).save("model.npz")
    with pytest.raises(ModelError, match="damaged"):
        Model.load("model.npz")


def test_resuming_adds_as_many_epochs_as_a_new_model_has():
    model = Trainer().fit(write("data.csv", messages()))
    assert len(Trainer().fit("data.csv", resume=model).history) == 2 * len(model.history) == 20


def test_a_bare_list_of_sentences_is_told_from_paths():
    model = Trainer().fit(write("messages.csv", messages()))
    with pytest.raises(DataError, match="pass texts in a frame"):
        model.predict(["It was a fine film."])
    with pytest.raises(DataError, match=r"^my new rows.csv: no such file\.$"):
        model.predict(["my new rows.csv"])
