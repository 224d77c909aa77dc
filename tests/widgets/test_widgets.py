import io
import subprocess
import sys

import pytest
import soundfile
import torch
from datasets import ClassLabel, Dataset
from matplotlib.figure import Figure
from PIL import Image

import feedlab
import tiny_chat
from feedlab.measuring.epochs import EpochLog, Event
from feedlab.measuring.timing import Comparison
from feedlab.widgets.quiz import all_quizzes
from sample_widgets import WIDGETS, chat_batch, other_values

MARKUP = "<b>$x_$</b>"
each_widget = pytest.mark.parametrize("name", WIDGETS)


@pytest.fixture
def drawn(monkeypatch):
    """Every figure that a widget draws."""
    figures, draw = [], Figure.draw
    monkeypatch.setattr(Figure, "draw", lambda self, on: figures.append(self) or draw(self, on))
    return figures


@pytest.mark.slow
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


@pytest.mark.slow
@each_widget
def test_a_page_with_no_kernel_gets_a_picture(name):
    panel = WIDGETS[name]()
    bundle = panel._repr_mimebundle_()
    assert bundle["image/png"] in bundle["text/html"]
    assert bundle["application/vnd.jupyter.widget-view+json"]["model_id"] == panel.widget.model_id
    assert len(Image.open(io.BytesIO(panel.view.png)).getcolors(10**6)) > 20


def test_the_token_map_shows_which_tokens_count_in_the_loss():
    batch, processor = chat_batch(512), tiny_chat.llava()
    batches = [batch, {**batch, "labels": batch["input_ids"]}]
    right, wrong = (feedlab.token_map({"to train": one}, processor) for one in batches)
    assert right.png != wrong.png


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
        assert "conversion" not in panel.view.caption  # lesson 14's first cost is a copy


@pytest.mark.parametrize(
    ("eager", "said"),
    [
        ((9, 0), "“eager” crosses “lazy” at epoch 4.5: it wins from epoch 5 on."),
        ((0.3, 1.9), "at epoch 3: it wins from epoch 4 on."),
        ((5000, 1), "at epoch 5,000: it wins from epoch 5,001 on."),
        ((9, 2), "“lazy” is ahead of “eager” from the start: their lines never cross."),
        ((9, 3), "“lazy” is ahead of “eager” from the start: their lines never cross."),
        ((0, 1), "“eager” is ahead of “lazy” from the start: their lines never cross."),
        ((0, 2), "always take equally long"),
    ],
)
def test_break_even_says_where_the_lines_cross_in_either_order(eager, said):
    for ways in [{"lazy": (0, 2), "eager": eager}, {"eager": eager, "lazy": (0, 2)}]:
        assert said in feedlab.break_even(ways).view.caption


def test_break_even_shows_a_late_crossing_and_keeps_to_one_unit(drawn):
    feedlab.break_even({"lazy": (0, 3), "eager": (200, 1), "free": (0, 0.001)})
    (axes,) = drawn[-1].axes
    assert (axes.get_xlim(), axes.get_ylabel()) == ((0, 150), "total time (min)")
    legend = [text.get_text() for text in axes.get_legend().texts]
    assert legend == ["lazy: 7.5 min", "eager: 5.83 min", "free: 0.0025 min"]
    assert axes.lines[-1].get_xydata().tolist() == [[100, 5]]


@pytest.mark.parametrize(
    ("rows", "disk_gb", "said"),
    [
        (777, 0.5, "777 rows. Too large for 0.5 GB: floats."),
        (5_850_000_001, 8000, "5,850,000,001 rows. Too large for 8,000 GB: floats, JPEG."),
        (3, 64_000, "3 rows. Too large for 64,000 GB: none."),
    ],
)
def test_cache_chart_takes_any_rows_and_any_disk(rows, disk_gb, said, drawn):
    ways = {"floats": (1e6, 0.1), "JPEG": (1e4, 0), "none": (0, 0)}
    panel = feedlab.cache_chart(ways)
    panel.controls["rows"].value, panel.controls["disk_gb"].value = rows, disk_gb
    assert panel.view.caption == f"Projected to {said}"
    assert panel.view == feedlab.cache_chart(ways, rows=rows, disk_gb=disk_gb).view
    for axes in drawn[-1].axes:  # the longest bar can be seen
        assert axes.patches[0].get_width() > axes.get_xlim()[1] / 10


def test_cache_chart_has_a_box_for_rows_that_reads_exponents():
    box = feedlab.cache_chart({"JPEG": (1e4, 0.1)}).controls["rows"]
    assert box.get_state()["_view_name"] == "FloatTextView"  # IntTextView drops the e of 1e6


def test_the_disks_line_keeps_clear_of_a_label_that_it_crosses(drawn):
    feedlab.cache_chart({"floats": (1e6, 0.1), "JPEG": (4e5, 0.1)}, rows=1000, disk_gb=0.5)
    axes = drawn[-1].axes[0]
    (line,), label = axes.lines, axes.texts[1]
    assert label.get_window_extent().containsx(line.get_window_extent().x0)
    assert label.zorder > line.zorder
    assert label.get_bbox_patch().get_facecolor() == (1, 1, 1, 1)
    assert (
        label.get_bbox_patch().get_window_extent().height > 1.5 * label.get_window_extent().height
    )


def test_the_timeline_moves_along_to_its_end(drawn):
    kinds = ("fetch", "wait", "step")
    log = EpochLog(tuple(Event(kind, None, 0, n, n, n + 1) for n in range(160) for kind in kinds))
    controls = feedlab.timeline({"long": log}).controls
    assert controls["position"].disabled
    controls["zoom"].value = 20
    for position, first in [(100, 152), (50, 76), (0, 0)]:
        controls["position"].value = position
        (axes,) = drawn[-1].axes
        assert axes.get_xlim() == (first, first + 8)
        assert [int(text.get_text()) for text in axes.texts] == [*range(first, first + 8)]
    assert not controls["position"].disabled


def test_a_noisy_chart_says_so_and_keeps_its_figures():
    runs = {"a": (1.0, 1.1), "b": (3.0, 3.1)}
    assert feedlab.timings(Comparison(runs)).view.caption == ""
    crowded = feedlab.timings(Comparison(runs, crowding=0.6))
    assert "other programs held 60%" in crowded.widget.children[2].value
    assert "2.9× slower" in repr(crowded)


def test_a_widget_that_shows_only_a_part_says_so():
    for seconds, cut in [(10, False), (11, True)]:
        caption = feedlab.spectrogram_explorer(torch.ones(seconds * 4000), 4000).view.caption
        assert ("first 10 s" in caption) == cut
    for count, cut in [(500, False), (501, True)]:
        assert ("first 500" in feedlab.record_browser([{"n": [1]}] * count).view.caption) == cut


def test_a_records_text_can_be_read_in_any_script(drawn):
    feedlab.record_browser([{"name": ["кот".encode(), b"cat", b"\xff"]}])
    assert drawn[-1].texts[0].get_text().endswith(r"['кот' as UTF-8, b'cat', b'\xff']")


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
        (lambda: feedlab.break_even({"a": 2}), "'a' has 2, where two numbers"),
        (lambda: feedlab.cache_chart({"a": (1, -1)}), "from 0 up"),
        (lambda: feedlab.cache_chart({"a": (1, 1)}, rows=0), "1 row or more"),
        (lambda: feedlab.timeline({"a": 1}), "record_epochs"),
        (lambda: feedlab.quiz("nope"), "00-collate"),
        (lambda: feedlab.shard_map(split=True), "split_batches"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.slow
def test_import_is_lazy_and_every_public_name_resolves():
    code = "import sys, feedlab; print({'torch', 'numpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(getattr(feedlab, name).__doc__ for name in feedlab.__all__)
