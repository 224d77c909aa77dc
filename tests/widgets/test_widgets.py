import io
import subprocess
import sys

import pytest
import soundfile
import torch
from datasets import ClassLabel, Dataset
from PIL import Image

import feedlab
from feedlab.measuring.timing import Comparison
from feedlab.widgets.quiz import all_quizzes
from sample_widgets import WIDGETS, other_values

MARKUP = "<b>$x_$</b>"
each_widget = pytest.mark.parametrize("name", WIDGETS)


@each_widget
def test_every_control_changes_the_picture(name):
    for control in WIDGETS[name]().controls:
        panel = WIDGETS[name]()
        pictures = {bytes(panel.widget.children[1].value)}
        for value in other_values(panel.controls[control]):
            panel.controls[control].value = value
            pictures.add(bytes(panel.widget.children[1].value))
            assert "Could not redraw" not in panel.widget.children[2].value
        assert len(pictures) > 1, control


@each_widget
def test_a_page_with_no_kernel_gets_a_picture(name):
    panel = WIDGETS[name]()
    bundle = panel._repr_mimebundle_()
    assert bundle["image/png"] in bundle["text/html"]
    assert bundle["application/vnd.jupyter.widget-view+json"]["model_id"] == panel.widget.model_id
    assert len(Image.open(io.BytesIO(panel.view.png)).getcolors(10**6)) > 20


def test_the_browser_filters_and_returns_to_the_first_page():
    panel = feedlab.browse(feedlab.load("sky")["train"])
    panel.controls["page"].value = 19
    panel.controls["chosen"].label = "nebula"
    assert panel.view.caption.startswith("Page 1 of 5, from 53 rows")


def test_the_browser_copes_with_an_empty_class_and_with_no_labels():
    sky = feedlab.load("sky")["train"].take(3)
    panel = feedlab.browse(sky)
    panel.controls["chosen"].label = "nebula"
    assert "from 0 rows" in panel.view.caption
    assert list(feedlab.browse(sky.remove_columns("label")).controls) == ["page"]


@pytest.mark.parametrize(("resample", "seconds", "hertz"), [(False, 0.5, 880), (True, 1, 440)])
def test_the_player_plays_what_the_controls_say(resample, seconds, hertz):
    tone = torch.sin(2 * torch.pi * 440 * torch.arange(8000) / 8000)
    panel = feedlab.spectrogram_explorer(tone, 8000)
    panel.controls["rate"].value, panel.controls["resample"].value = 16000, resample
    samples, rate = soundfile.read(io.BytesIO(panel.view.wav))
    assert len(samples) / rate == seconds
    assert torch.fft.rfft(torch.tensor(samples)).abs().argmax() / seconds == hertz
    assert "<audio controls" in panel.widget.children[2].value


def test_break_even_names_the_quickest_way():
    panel = feedlab.break_even({"lazy": (0, 2), "eager": (9, 1)})
    for epochs, best in [(8, "lazy"), (10, "eager")]:
        panel.controls["epochs"].value = epochs
        assert panel.view.caption.endswith(f"{best}.")


def test_the_shard_map_explains_refusals_hangs_and_empty_epochs():
    assert "round multiple" in feedlab.shard_map(10, 3, 2, split_batches=True).view.caption
    assert "wait in vain" in feedlab.shard_map(10, 4, 2, even_batches=False).view.caption
    assert "[0, 0]" in feedlab.shard_map(1, 4, 2, drop_last=True).view.caption


def test_an_error_while_redrawing_is_shown():
    def augment(images, divisor):
        return images * (1 / divisor)

    panel = feedlab.augmentation_explorer(augment, torch.rand(2, 3, 8, 8), divisor=(0, 2, 1))
    with pytest.raises(ZeroDivisionError):
        panel.controls["divisor"].value = 0
    assert "ZeroDivisionError" in panel.widget.children[2].value


@pytest.mark.parametrize("quiz_id", all_quizzes())
def test_every_option_of_a_quiz_explains_itself_and_one_is_right(quiz_id):
    quiz, replies = feedlab.quiz(quiz_id), []
    assert quiz.feedback.value == ""
    for button in quiz.buttons:
        button.click()
        replies.append(quiz.feedback.value)
    assert len(set(replies)) == len(replies) >= 3
    assert sum("<b>Yes.</b>" in reply for reply in replies) == 1
    assert all(reply in quiz._repr_mimebundle_()["text/html"] for reply in replies)


def test_show_images_does_not_turn_a_sideways_picture_upright():
    plain, tagged = Image.linear_gradient("L"), Image.linear_gradient("L")
    tagged.getexif()[0x0112] = 6
    assert feedlab.show_images([tagged]).png == feedlab.show_images([plain]).png
    assert not feedlab.read_image(tagged).equal(feedlab.read_image(plain))


def test_a_users_text_stays_text():
    # Read as mathematics, this label would be a syntax error and nothing would be drawn.
    rows = Dataset.from_dict({"image": [Image.new("L", (4, 4))], "label": [0]})
    for shown in [
        feedlab.browse(rows.cast_column("label", ClassLabel(names=[MARKUP]))),
        feedlab.timings(Comparison({MARKUP: (1.0,)}), per=MARKUP),
        feedlab.break_even({MARKUP: (1, 1)}),
        feedlab.show_images(torch.rand(1, 3, 4, 4), [MARKUP]),
        feedlab.cache_chart({MARKUP: (1e9, 1)}),
        feedlab.record_browser([{MARKUP: [MARKUP.encode()]}]),
        feedlab.timeline({MARKUP: feedlab.record_epochs(range(2), print)}),
    ]:
        assert "<b>" not in shown._repr_mimebundle_()["text/html"]


def test_expect_error_shows_the_error_and_insists_on_it(capsys):
    with feedlab.expect_error(KeyError):
        raise KeyError("wanted")
    assert "wanted" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="meant to show an error"), feedlab.expect_error():
        pass
    with pytest.raises(NameError), feedlab.expect_error():
        raise NameError


def test_misuse_is_explained():
    for call, message in [
        (lambda: feedlab.browse(feedlab.load("sky")), "one split"),
        (lambda: feedlab.show_images([torch.rand(1, 3, 4, 4)]), r"shape \(1, 3, 4, 4\)"),
        (lambda: feedlab.listen(torch.rand(2, 9), 8000), "mono"),
        (lambda: feedlab.timings({"a": 1}), "result of compare"),
        (lambda: feedlab.quiz("nope"), "00-collate"),
        (lambda: feedlab.shard_map(split=True), "split_batches"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_import_is_lazy_and_every_public_name_resolves():
    code = "import sys, feedlab; print({'torch', 'numpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(getattr(feedlab, name).__doc__ for name in feedlab.__all__)
