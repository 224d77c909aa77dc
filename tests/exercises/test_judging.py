import itertools
import logging
import sys
import warnings

import pytest
import torch
from torchvision.transforms.v2 import functional as F

from answers import answer
from feedlab import check
from feedlab.exercises.judging import Wrong, expect_no_loop


@pytest.mark.parametrize("disturbed_call", range(4))
def test_other_code_running_once_neither_hides_a_loop_nor_fakes_one(disturbed_call):
    def judge(loops):
        calls = itertools.count()

        def work(rows):
            for _ in range(loops * rows + 5000 * (next(calls) == disturbed_call)):
                pass

        expect_no_loop(work, "")

    judge(loops=False)
    with pytest.raises(Wrong, match="still loop"):
        judge(loops=True)


def test_a_crop_made_with_pillow_passes():
    def with_pillow(image, mean, std):
        scale = 256 / min(image.size)
        image = image.resize([round(side * scale) for side in image.size], 3)
        return F.normalize(F.pil_to_tensor(F.center_crop(image, 224)) / 255, mean, std)

    check("02-resnet", with_pillow, strict=True)


def test_a_wrong_picture_is_drawn_beside_the_right_one():
    verdict = check("02-resnet", answer("02-resnet", edit=(", 256,", ", 224,")))
    assert "data:image/png" in verdict._repr_html_()


def test_a_crash_names_the_error_and_the_line_as_text():
    def collate(samples):
        return samples[0]["<b>pixel</b>"]

    verdict = check("00-collate", collate)
    assert "KeyError" in verdict.message
    assert "return samples[0]" in verdict.message
    assert "<b>pixel" not in verdict._repr_html_()


def test_an_error_outside_the_answer_is_not_called_the_answers():
    verdict = check("00-speedup", lambda: 1)
    assert "arose in the check" in verdict.message
    assert "Your function raised" not in verdict.message


def test_a_check_hides_stderr_and_keeps_the_random_state(capfd, caplog):
    def noisy(samples):
        print("noise", file=sys.stderr)
        warnings.warn("noise", stacklevel=1)
        logging.getLogger("learner").error("noise")
        return answer("00-collate")(samples)

    before = torch.get_rng_state()
    assert check("00-collate", noisy, strict=True)
    assert torch.equal(before, torch.get_rng_state())
    assert (capfd.readouterr().err, caplog.text) == ("", "")
    logging.getLogger("learner").error("heard again")
    assert "heard again" in caplog.text


def test_a_result_in_place_of_a_function_is_explained():
    assert "function itself" in check("00-speedup", 2.0).message


@pytest.mark.parametrize("unknown", ["00-colate", "99-x", "", "../x"])
def test_an_unknown_id_lists_the_known_ones(unknown):
    with pytest.raises(ValueError, match="00-collate"):
        check(unknown, print)
