"""Caption files, synonyms and noun filtration."""

import json

import pytest
import torch

from idapl import IdaplError
from idapl.backbone.clip import load_clip
from idapl.categories import Category
from idapl.data.captions import reader
from idapl.data.captions.files import read_captions, read_classes, read_synonyms
from idapl.data.captions.labelling import with_captions
from idapl.data.captions.nouns import NounFilter
from idapl.data.dataset import Dataset

TERMS = [
    ["dog", "puppy"],
    ["hot dog"],
    ["cell phone"],
    ["person", "man"],
    ["knife"],
    ["dining table"],
    ["skis"],
]


@pytest.mark.parametrize(
    ("caption", "labels"),
    [
        ("Two PUPPIES and a man's knives.", (0, 3, 4)),
        ("Men eating hot dogs", (1, 3)),
        ("a dog steals a hot-dog", (0, 1)),
        ("some cellphones on dining tables", (2, 5)),
        ("a dogma about a snowman on skis", (6,)),
        ("blue skies", ()),
        ("", ()),
    ],
)
def test_labels_are_the_classes_mentioned(caption, labels):
    assert NounFilter(TERMS)(caption) == labels


def test_the_three_formats_read_alike(tmp_path):
    captions = ["a dog", "un café, s'il vous plaît"]
    entries = [{"image_id": 1, "caption": f"{caption} "} for caption in captions]
    (tmp_path / "a.json").write_text(json.dumps({"annotations": entries}))
    (tmp_path / "a.JSONL").write_text("\n\n".join(map(json.dumps, entries)))
    (tmp_path / "a.txt").write_bytes(("\ufeff" + "\r\n\r\n".join(captions)).encode())
    assert [read_captions(path) for path in tmp_path.glob("a.*")] == [captions] * 3


def read_pet_synonyms(path):
    return read_synonyms(path, [Category.named("cat"), Category.named("dog")])


def test_both_spellings_of_synonyms(tmp_path):
    (tmp_path / "s.txt").write_text("{'bicycle','push bike'}\r\nbicycle, push bike,\n")
    assert read_synonyms(tmp_path / "s.txt") == [["bicycle", "push bike"]] * 2


@pytest.mark.parametrize(
    ("name", "text", "read", "message"),
    [
        ("a.jsonl", '{"caption": "a"}\n{"caption": ', read_captions, ", line 2: not valid JSON"),
        ("a.jsonl", '\n{"text": "a"}', read_captions, ', line 2: no "caption"'),
        ("a.json", '{"annotations": [{"id": 1}]}', read_captions, ', annotation 1: no "caption"'),
        ("a.json", "[]", read_captions, ": expected COCO"),
        ("a.txt", "cat\ndog\nCat", read_classes, ", line 3: 'Cat' is listed twice"),
        ("a.txt", "cat\n{'dog'", read_synonyms, ", line 2: unmatched brace"),
        ("a.txt", "cat\n,,", read_pet_synonyms, ": 1 lines for 2 classes"),
        ("a.txt", "dog, pup\ncat", read_pet_synonyms, ", line 1: this line is for 'cat'"),
    ],
)
def test_bad_files_are_named_with_their_line(tmp_path, name, text, read, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(IdaplError, match=name + message):
        read(tmp_path / name)


def test_captions_are_counted_capped_and_joined_by_templates(tmp_path):
    empty = Dataset("d", [Category.named(name) for name in ("dog", "cat", "yak")], multi_label=True)
    (file := tmp_path / "c.txt").write_text("a dog\nthe sky\none dog\ndogs\na dog and a kitty")
    dataset = with_captions(empty, file, [[], ["kitty"], []], per_class=2)
    assert dataset.captions[:3] == [
        ("a dog", (0,)),
        ("one dog", (0,)),
        ("a dog and a kitty", (0, 1)),
    ]
    assert len(dataset.captions) == 3 + 3 * 89
    assert dataset.notes[0] == "Kept 3 of 5 captions. By class: dog 3, cat 1, yak 0."
    assert "mentions 'yak'" in dataset.notes[1]
    file.write_text("the sky")
    with pytest.raises(IdaplError, match="c.txt: none of its 1 captions"):
        with_captions(empty, file, [[], [], []])


def test_captions_are_encoded_once_in_bounded_memory(vit, monkeypatch):
    monkeypatch.setattr(reader, "MEMORY", 5000)
    clip, texts = load_clip(vit), [f"{n} dogs" + " and more" * (n % 5) for n in range(40)]
    captions = reader.CaptionReader(clip)
    first = torch.cat([batch.states for batch in captions.batches(texts, 16)])
    expected = clip.text.states([clip.text.sentence(text) for text in texts])
    torch.testing.assert_close(first, expected, atol=1e-3, rtol=1e-3)
    monkeypatch.setattr(clip.text, "states", None)
    assert torch.cat([batch.states for batch in captions.batches(texts, 7)]).equal(first)
    assert 0 < sum(states.nbytes for states in captions.at_hand.values()) <= 5000
    assert captions.seconds > 0


def test_words_that_the_tower_never_reads_give_no_label(tmp_path):
    empty = Dataset("d", [Category.named("dog"), Category.named("cat")], multi_label=True)
    (file := tmp_path / "c.txt").write_text("a dog that chases a cat\nfar away sits a cat\na cat")
    dataset = with_captions(empty, file, [[], []], readable=lambda text: text[:10])
    assert dataset.captions[:2] == [("a dog that chases a cat", (0,)), ("a cat", (1,))]
    assert "beginning of 2 captions" in dataset.notes[1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "cat\r\n\r\nsea lion, wild\u200b\n"),
        ("a.csv", 'cat\n"sea lion, wild"'),
        ("a.csv", 'cat,"sea lion, wild"'),
        ("a.csv", "id;Name\n0;cat\n;\n1;sea lion, wild"),
        ("a.json", '["cat", "sea lion, wild"]'),
    ],
)
def test_every_form_of_a_class_list(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert [c.name for c in read_classes(tmp_path / name)] == ["cat", "sea lion, wild"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "cat, dog, yak", "one class name a line"),
        ("a.txt", "0 cat\n1 dog", "without numbers"),
        ("a.txt", "- cat\n- dog", "without numbers"),
        ("a.csv", "0,cat\n1,dog", "line 1: several columns"),
        ("a.json", '{"0": "cat"}', "a list of names"),
    ],
)
def test_a_doubtful_class_list_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(IdaplError, match=message):
        read_classes(tmp_path / name)
