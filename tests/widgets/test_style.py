import matplotlib.pyplot as plt
import pytest
import torch

import feedlab


@pytest.mark.parametrize("scale", ["log", "symlog", "logit"])
def test_the_readers_own_plots_keep_their_powers_of_ten(scale):
    feedlab.setup()
    feedlab.show_images(torch.ones(1, 3, 4, 4), ["$x_$"])  # not valid as mathtext
    figure, axes = plt.subplots()
    axes.set(yscale=scale, ylim=(1e-4, 0.9))
    written = [label for label in axes.get_yticklabels() if "mathdefault" in label.get_text()]
    plt.close(figure)
    assert written
    assert all(label.get_parse_math() for label in written)
